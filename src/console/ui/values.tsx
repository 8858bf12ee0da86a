import type { ComponentChildren, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { serviceUrl } from '../api.ts';
import { json, label, relativeTime, showInvisible, size } from '../format.ts';
import { href } from '../location.ts';
import { CopyButton } from './actions.tsx';
import { Table } from './layout.tsx';

const TONES = {
  good: 'succeeded approved resolved active released published fixed stable ok',
  bad: 'failed denied revoked error still_failing refused',
  warn: 'waiting pending open paused deprecated warning changed unknown canary',
  info: 'running queued shadow unreleased',
};

export function Status({ of, children }: { of: string; children?: ComponentChildren }): VNode {
  const [tone = ''] = Object.entries(TONES).find(([, statuses]) => statuses.split(' ').includes(of)) ?? [];
  return <span class={`badge ${tone}`}>{children ?? label(of)}</span>;
}

export function Tags({ of }: { of: readonly string[] }): VNode {
  return (
    <span class="tags">
      {of.map((tag) => (
        <span class="badge">{tag}</span>
      ))}
    </span>
  );
}

export function Time({ at, exact }: { at: string; exact?: boolean }): VNode {
  const full = new Date(at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
  return (
    <time dateTime={at} title={full}>
      {exact ? full : relativeTime(at)}
    </time>
  );
}

export function SkillName({ skill, version }: { skill: string; version?: string }): VNode {
  return (
    <>
      {skill}
      {version && <span class="version"> {version}</span>}
    </>
  );
}

export function SkillLink({ skill, version }: { skill: string; version?: string }): VNode {
  return (
    <a href={href('skills', version ? `${skill}@${version}` : skill)}>
      <SkillName skill={skill} version={version} />
    </a>
  );
}

/** Laying out megabytes of text would freeze the page, so the rest is shown on request. */
const SHOWN_CHARS = 20_000;

export function Code({
  text,
  name,
  children,
}: {
  text: string;
  name: string;
  children?: ComponentChildren;
}): VNode {
  const [showsAll, setShowsAll] = useState(false);
  const isLong = text.length > SHOWN_CHARS;
  return (
    <div class="code">
      <pre tabIndex={0} role="group" aria-label={name}>
        {isLong && !showsAll ? `${text.slice(0, SHOWN_CHARS)}…` : (children ?? text)}
      </pre>
      <CopyButton text={text} name={name} />
      {isLong && !showsAll && <button onClick={() => setShowsAll(true)}>Show all {size(text.length)}</button>}
    </div>
  );
}

export function JsonView({ value, name }: { value: unknown; name: string }): VNode {
  const text = useMemo(() => json(value, 2), [value]);
  return (
    <Code text={text} name={name}>
      {text.length > SHOWN_CHARS ? text : highlight(text)}
    </Code>
  );
}

function highlight(text: string): ComponentChildren {
  // The captured tokens are at the odd indexes.
  return text.split(/("(?:[^"\\]|\\.)*":?|[-\w][-+.\w]*)/).map((token, index) => {
    if (index % 2 === 0) return token;
    return (
      <span class={token.endsWith(':') ? 'key' : token.startsWith('"') ? 'string' : 'literal'}>{token}</span>
    );
  });
}

interface FileListProps<File> {
  files: readonly File[];
  /** The call or workspace to download from. Without it, the files are only named. */
  source?: { collection: 'invocations' | 'workspaces'; id: string };
  empty?: VNode;
}

export function FileList({ files, source, empty }: FileListProps<{ path: string; size: number }>): VNode {
  const link = (path: string): ComponentChildren =>
    source ? (
      <a href={serviceUrl('/v1/{collection}/{id}/files/{path}', { ...source, path }).href} download>
        {showInvisible(path)}
      </a>
    ) : (
      showInvisible(path)
    );
  return (
    <Table
      rows={files}
      empty={empty}
      columns={[
        { title: 'File', cell: ({ path }) => link(path) },
        { title: 'Size', kind: 'number', cell: (file) => size(file.size) },
      ]}
    />
  );
}

export function LogLines({ lines }: { lines: readonly { level: string; message: string }[] }): VNode {
  return (
    <Code name="Logs" text={lines.map(({ message }) => message).join('\n')}>
      {lines.map(({ level, message }) => (
        <span class="log-line" data-level={level}>
          {message}
        </span>
      ))}
    </Code>
  );
}
