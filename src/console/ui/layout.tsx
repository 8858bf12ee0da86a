import type { ComponentChildren, VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { ApiError, type ErrorBody } from '../api.ts';
import { label } from '../format.ts';
import type { PagedQuery } from '../hooks.ts';
import { href, setFilters } from '../location.ts';
import { Icon } from './icons.tsx';

type Children = { children?: ComponentChildren };

interface PageProps extends Children {
  title: string;
  badges?: ComponentChildren;
  about?: ComponentChildren;
  /** The section that lists this page. */
  parent?: string;
  actions?: ComponentChildren;
}

export function Page({ title, badges, about, parent, actions, children }: PageProps): VNode {
  useEffect(() => void (document.title = `${title} · skillhost`), [title]);
  return (
    <>
      <div class="page-head">
        <div>
          {parent && (
            <a class="back" href={href(parent)}>
              <Icon name="back" />
              {label(parent)}
            </a>
          )}
          <div class="row">
            <h1>{title}</h1>
            {badges}
          </div>
          {about && <p class="muted">{about}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </div>
      {children}
    </>
  );
}

export function Card({
  title,
  actions,
  children,
}: Children & { title?: string; actions?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <div class="card-head">
          <h2>{title}</h2>
          {actions && <div class="row">{actions}</div>}
        </div>
      )}
      {children}
    </section>
  );
}

export function Empty({ title, children }: Children & { title: string }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

/** Shows a query's loading state, its error or its data, and the buttons that turn its pages. */
export function Loaded<Data>({
  query,
  children,
}: {
  query: PagedQuery<Data>;
  children: (data: Data) => ComponentChildren;
}): VNode {
  const { data, error, reload, previous, next } = query;
  return (
    <>
      {error && (
        <ErrorNotice error={error}>
          <button onClick={reload}>Try again</button>
        </ErrorNotice>
      )}
      {data !== undefined
        ? children(data)
        : !error && <div class="loading" role="status" aria-label="Loading" />}
      {(previous ?? next) && (
        <div class="row pager">
          <button disabled={!previous} onClick={previous}>
            Previous
          </button>
          <button disabled={!next} onClick={next}>
            Next
          </button>
        </div>
      )}
    </>
  );
}

export function ErrorNotice({ error, children }: Children & { error: Error | ErrorBody }): VNode {
  const { code, message, issues, outcome_unknown } = (
    error instanceof ApiError ? error.body : error
  ) as Partial<ErrorBody>;
  return (
    <div class="notice bad" role="alert">
      <div>
        {code && <strong class="mono">{code}</strong>}
        <p class="text">{message}</p>
        {issues?.map(({ path, expected, received }) => (
          <p>
            <code>{path || '/'}</code> expected {expected}, received {received}
          </p>
        ))}
        {outcome_unknown && <p>Its effects may or may not have happened.</p>}
      </div>
      {children}
    </div>
  );
}

export function Notice({ tone = 'info', children }: Children & { tone?: 'info' | 'warn' | 'good' }): VNode {
  return (
    <div class={`notice ${tone}`}>
      <div>{children}</div>
    </div>
  );
}

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** `actions` has a heading only for screen readers. */
  kind?: 'number' | 'wide' | 'actions';
}

interface TableProps<Row> {
  rows: readonly Row[];
  columns: (Column<Row> | false)[];
  /** Keeps focus and open dialogs with their row when the rows change. */
  keyOf?: (row: Row) => string;
  empty?: VNode;
}

export function Table<Row>({ rows, columns, keyOf, empty }: TableProps<Row>): VNode | null {
  if (rows.length === 0) return empty ?? null;
  const shown = columns.filter((column) => !!column);
  return (
    <table>
      <thead>
        <tr>
          {shown.map(({ title, kind }) => (
            <th scope="col" class={kind}>
              <span>{title}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => (
          <tr key={keyOf?.(row) ?? index}>
            {shown.map(({ title, kind, cell }) => (
              <td class={kind} data-title={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Named values. One that is absent is left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(of)
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** Chooses the value of one filter in the page's address. */
export function Tabs({
  filter,
  options,
  value,
}: {
  filter: string;
  options: Record<string, string>;
  value: string;
}): VNode {
  return (
    <div class="tabs" role="group" aria-label={label(filter)}>
      {Object.entries(options).map(([option, title]) => (
        <button aria-pressed={option === value} onClick={() => setFilters({ [filter]: option })}>
          {title}
        </button>
      ))}
    </div>
  );
}

/** Returns the option that an address asks for, or else the first. */
export function chosen<Option extends string>(
  options: Record<Option, string>,
  value: string | undefined,
): Option {
  const names = Object.keys(options) as Option[];
  return names.find((name) => name === value) ?? names[0]!;
}
