import type { ComponentChildren, VNode } from 'preact';
import { api, type ResponseOf } from '../api.ts';
import { count, duration, percent, plural } from '../format.ts';
import { POLL_MS, useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { Chart } from '../ui/chart.tsx';
import { Card, chosen, Empty, Loaded, Page, Table, Tabs } from '../ui/layout.tsx';
import { Status, Time } from '../ui/values.tsx';

type Stats = ResponseOf<'getStats'>;

export const PERIODS = { '1h': '1 hour', '24h': '24 hours', '7d': '7 days' };
const SHOWN = { groups: 8, waiting: 4, problems: 20 };

export function OverviewPage({ filters }: Place): VNode {
  const { skill, caller } = filters;
  const since = chosen(PERIODS, filters.period);
  const stats = useQuery(
    () => api.get('/v1/stats', { query: { since, skill, caller } }),
    [since, skill, caller],
    2 * POLL_MS,
  );
  const narrowed = (name: string, filter: string): ComponentChildren =>
    name ? (
      <a href={href('overview', undefined, { ...filters, [filter]: name })}>{name}</a>
    ) : (
      <span class="muted">Unknown skills</span>
    );
  const scope = [skill && `of ${skill}`, caller && `by ${caller}`].filter(Boolean).join(' ');
  return (
    <Page
      title="Overview"
      about={
        scope && (
          <>
            Only calls {scope}. <a href={href('calls', undefined, { skill, caller })}>List them</a> or{' '}
            <a href={href('overview', undefined, { period: since })}>show all</a>.
          </>
        )
      }
      actions={<Tabs filter="period" options={PERIODS} value={since} />}
    >
      {!scope && <Waiting />}
      <Loaded query={stats}>
        {(data) =>
          data.total.calls === 0 ? (
            <Card>
              <Empty title={`No calls in the last ${PERIODS[since].replace(/^1 /, '')}`}>
                <a href={href('skills')}>Run a skill</a>, and its figures appear here.
              </Empty>
            </Card>
          ) : (
            <>
              <Traffic {...data} />
              <div class="columns">
                <Card title="Busiest skills">
                  <FiguresTable
                    title="Skill"
                    groups={data.skills.slice(0, SHOWN.groups)}
                    name={(name) => narrowed(name, 'skill')}
                  />
                </Card>
                <Card title="Busiest callers">
                  <FiguresTable
                    title="Caller"
                    groups={data.callers.slice(0, SHOWN.groups)}
                    name={(name) => narrowed(name, 'caller')}
                  />
                </Card>
              </div>
            </>
          )
        }
      </Loaded>
      {!scope && <Problems />}
    </Page>
  );
}

function Traffic({ total, series, step_seconds }: Stats): VNode {
  const times = series.map(({ at }) => at);
  const step = step_seconds === 60 ? 'minute' : 'hour';
  const figures = {
    Calls: count(total.calls),
    'Error rate': percent(total.errors, total.calls),
    'Median latency': duration(total.p50_ms),
    '95th percentile': duration(total.p95_ms),
  };
  return (
    <>
      <dl class="figures">
        {Object.entries(figures).map(([name, value]) => (
          <div class="card">
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div class="columns">
        <Card title={`Calls per ${step}`}>
          <Chart
            description={`${plural(total.calls, 'call')} and ${plural(total.errors, 'error')} over time`}
            kind="bars"
            times={times}
            format={count}
            series={[
              { label: 'Calls', color: 'chart', values: series.map(({ calls }) => calls) },
              { label: 'Errors', color: 'chart-bad', values: series.map(({ errors }) => errors) },
            ]}
          />
        </Card>
        <Card title="Latency">
          <Chart
            description={`Latency over time, with a median of ${duration(total.p50_ms)}`}
            kind="lines"
            times={times}
            format={duration}
            series={[
              { label: 'Median', color: 'chart', values: series.map(({ p50_ms }) => p50_ms) },
              { label: '95th percentile', color: 'chart-other', values: series.map(({ p95_ms }) => p95_ms) },
            ]}
          />
        </Card>
      </div>
    </>
  );
}

export function FiguresTable({
  title,
  groups,
  name,
}: {
  title: string;
  groups: Stats['skills'];
  name: (name: string) => ComponentChildren;
}): VNode {
  return (
    <Table
      rows={groups}
      keyOf={(group) => group.name}
      empty={<Empty title="No calls in this period" />}
      columns={[
        { title, cell: (group) => name(group.name) },
        { title: 'Calls', kind: 'number', cell: ({ calls }) => count(calls) },
        {
          title: 'Errors',
          kind: 'number',
          cell: ({ calls, errors }) => (
            <span class={errors ? 'bad-text' : 'muted'}>{percent(errors, calls)}</span>
          ),
        },
        { title: 'Median', kind: 'number', cell: ({ p50_ms }) => duration(p50_ms) },
        { title: '95th', kind: 'number', cell: ({ p95_ms }) => duration(p95_ms) },
      ]}
    />
  );
}

function Waiting(): VNode | null {
  const { data = [] } = useQuery(
    async () => {
      const query = { limit: SHOWN.waiting };
      const [{ approvals }, { reviews }] = await Promise.all([
        api.get('/v1/approvals', { query }),
        api.get('/v1/reviews', { query }),
      ]);
      return [
        ...approvals.map((item) => ({
          ...item,
          section: 'approvals',
          need: `needs approval for ${item.caller}`,
        })),
        ...reviews.map((item) => ({ ...item, section: 'reviews', need: 'has an output to review' })),
      ];
    },
    [],
    2 * POLL_MS,
  );
  if (data.length === 0) return null;
  return (
    <Card title="Waiting for a person">
      <ul class="list">
        {data.map(({ id, section, skill, need, created_at }) => (
          <li key={id}>
            <span>
              <a href={href(section, id)}>{skill}</a> {need}
            </span>
            <Time at={created_at} />
          </li>
        ))}
      </ul>
    </Card>
  );
}

function Problems(): VNode {
  const query = useQuery(() => api.get('/v1/problems'), [], 6 * POLL_MS);
  return (
    <Card title="Load problems">
      <Loaded query={query}>
        {({ problems }) => (
          <>
            <ProblemTable
              problems={problems
                .toSorted((a, b) => a.severity.localeCompare(b.severity))
                .slice(0, SHOWN.problems)}
            />
            {problems.length === 0 && <p class="muted">Every skill loaded without errors or warnings.</p>}
            {problems.length > SHOWN.problems && (
              <p class="muted">
                <code>skillhost lint</code> lists the other {count(problems.length - SHOWN.problems)}.
              </p>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}

export function ProblemTable({ problems }: ResponseOf<'listProblems'>): VNode {
  return (
    <Table
      rows={problems}
      columns={[
        { title: 'Severity', cell: ({ severity }) => <Status of={severity} /> },
        {
          title: 'Problem',
          kind: 'wide',
          cell: ({ message, file, line }) => (
            <>
              {message}
              <small class="mono">{line ? `${file}:${line}` : file}</small>
            </>
          ),
        },
      ]}
    />
  );
}
