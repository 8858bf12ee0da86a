import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { api, ignoreNotFound, type ResponseOf, serviceUrl } from '../api.ts';
import { duration, label, plural } from '../format.ts';
import { POLL_MS, type Query, usePages, useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { DialogButton } from '../ui/actions.tsx';
import { Card, chosen, Empty, ErrorNotice, Facts, Loaded, Notice, Page, Table, Tabs } from '../ui/layout.tsx';
import { LogLines, SkillLink, Status, Time } from '../ui/values.tsx';
import { CallActions, CallInput, Result, Steps, Timeline } from './call.tsx';
import { CallFilters, linkColumn } from './calls.tsx';

type Job = ResponseOf<'getInvocation'>;

const VIEWS = {
  all: 'All',
  queued: 'Queued',
  running: 'Running',
  waiting: 'Waiting',
  succeeded: 'Succeeded',
  failed: 'Failed',
  cancelled: 'Cancelled',
};
const SHOWN_LOG_LINES = 500;

export function JobsPage({ filters: { status, skill, caller } }: Place): VNode {
  const view = chosen(VIEWS, status);
  const filter = { status: view === 'all' ? undefined : view, skill, caller };
  const query = usePages((page) => api.get('/v1/jobs', { query: { ...page, ...filter } }), [filter], POLL_MS);
  const scope = [
    'every',
    filter.status ?? 'unfinished',
    'job',
    skill && `of ${skill}`,
    caller && `from ${caller}`,
  ]
    .filter(Boolean)
    .join(' ');
  const controls =
    useMay('administer') && !/succeeded|failed|cancelled/.test(view)
      ? (['pause', 'resume', 'cancel'] as const)
      : [];
  return (
    <Page
      title="Jobs"
      about="Calls that run in the background and survive a restart."
      actions={controls.map((control) => (
        <DialogButton
          label={`${label(control)} jobs`}
          title={`${label(control)} ${scope}?`}
          tone={control === 'cancel' ? 'danger' : undefined}
          act={() => api.post(`/v1/jobs/${control}`, { query: filter })}
          then={(counts) =>
            Object.entries<number>(counts)
              .map(([verb, count]) => `${label(verb)} ${plural(count, 'job')}.`)
              .join()
          }
        >
          <p>This applies to all jobs that match the filters, not only those on this page.</p>
        </DialogButton>
      ))}
    >
      <Card>
        <CallFilters skill={skill} caller={caller}>
          <Tabs filter="status" options={VIEWS} value={view} />
        </CallFilters>
        <Loaded query={query}>
          {({ jobs }) => (
            <Table
              rows={jobs}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No jobs to show">
                  A call becomes a job if its skill is async, its caller asks for one, or it needs approval.
                </Empty>
              }
              columns={[
                linkColumn('jobs'),
                { title: 'Status', cell: ({ status, paused }) => <Status of={paused ? 'paused' : status} /> },
                { title: 'Caller', cell: ({ caller }) => caller },
                {
                  title: 'Duration',
                  kind: 'number',
                  cell: ({ started_at, finished_at }) =>
                    duration(
                      started_at && finished_at ? Date.parse(finished_at) - Date.parse(started_at) : null,
                    ),
                },
                { title: 'Created', kind: 'number', cell: ({ created_at }) => <Time at={created_at} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

interface LiveJob {
  query: Query<Job>;
  progress?: Job['progress'];
  logs: { level: string; message: string }[];
}

/** Follows a job's events until it ends. */
export function useJob(id: string): LiveJob {
  const [isFinished, setFinished] = useState(false);
  // Steps have no events, and a proxy may end the stream for good, so the job is polled as well.
  const query = useQuery(
    () => api.get('/v1/invocations/{id}', { path: { id } }),
    [id],
    isFinished ? undefined : POLL_MS,
  );
  const [progress, setProgress] = useState<Job['progress']>();
  const [logs, setLogs] = useState<LiveJob['logs']>([]);
  useEffect(() => setFinished(!!query.data?.finished_at), [query.data]);
  useEffect(() => {
    const events = new EventSource(serviceUrl('/v1/invocations/{id}/events', { id }));
    const on = <Data,>(type: string, handle: (data: Data) => void): void =>
      events.addEventListener(type, ({ data }: MessageEvent<string>) => handle(JSON.parse(data) as Data));
    on('progress', setProgress);
    on<LiveJob['logs'][number]>('log', (line) =>
      setLogs((lines) => [...lines, line].slice(-SHOWN_LOG_LINES)),
    );
    events.addEventListener('status', query.reload);
    events.addEventListener('result', () => {
      events.close();
      query.reload();
    });
    return () => events.close();
  }, [id]);
  return { query, progress: progress ?? query.data?.progress, logs };
}

export function JobProgress({ query, progress, logs }: LiveJob): VNode {
  const [mayCancel, mayInspect] = [useMay('run'), useMay('inspect')];
  return (
    <Loaded query={query}>
      {(job) => (
        <>
          <div class="card-head">
            <Status of={job.paused ? 'paused' : job.status} />
            {mayCancel && !job.finished_at && (
              <DialogButton
                label="Cancel job"
                tone="danger"
                title="Cancel this job?"
                act={() => api.delete('/v1/invocations/{id}', { path: { id: job.id } })}
                then={({ status }) =>
                  /succeeded|failed/.test(status)
                    ? `The job had already ${status}.`
                    : 'The job was cancelled.'
                }
              >
                <p>Effects that it has already had are not undone.</p>
              </DialogButton>
            )}
          </div>
          {job.status === 'running' && (
            <div>
              <progress aria-label="Progress" value={progress?.fraction} />
              {progress && (
                <p class="muted">
                  {[`${Math.round(progress.fraction * 100)}%`, progress.message].filter(Boolean).join(' · ')}
                </p>
              )}
            </div>
          )}
          {job.approval && (
            <Notice tone="warn">
              It waits for a person.{' '}
              {mayInspect && <a href={href('approvals', job.approval.id)}>Open the approval</a>}
            </Notice>
          )}
          {job.error && <ErrorNotice error={job.error} />}
          <Result {...job} />
          <Steps steps={job.steps} />
          {logs.length > 0 && <LogLines lines={logs} />}
        </>
      )}
    </Loaded>
  );
}

export function JobPage({ id }: Required<Place>): VNode {
  const live = useJob(id);
  const job = live.query.data;
  const { data: call } = useQuery(
    async () => (job?.finished_at ? api.get('/v1/calls/{id}', { path: { id } }).catch(ignoreNotFound) : null),
    [job?.finished_at],
  );
  const time = (at?: string): VNode | undefined => (at ? <Time at={at} exact /> : undefined);
  return (
    <Page
      title={job ? `Job of ${job.skill}` : 'Job'}
      parent="jobs"
      actions={call && <CallActions call={call} />}
    >
      {job && (
        <Card>
          <Facts
            of={{
              Skill: <SkillLink {...job} />,
              Created: time(job.created_at),
              Started: time(job.started_at),
              Finished: time(job.finished_at),
              Id: <span class="mono">{id}</span>,
            }}
          />
        </Card>
      )}
      <Card title={job?.finished_at ? 'Result' : 'Progress'}>
        <JobProgress {...live} />
      </Card>
      {call && (
        <>
          <Timeline call={call} />
          <CallInput call={call} />
        </>
      )}
    </Page>
  );
}
