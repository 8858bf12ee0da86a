import type { VNode } from 'preact';
import { api, type ResponseOf } from '../api.ts';
import { duration, json, plural } from '../format.ts';
import { useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { DialogButton, Field, SaveCaseButton } from '../ui/actions.tsx';
import { Card, ErrorNotice, Facts, Loaded, Notice, Page, Table } from '../ui/layout.tsx';
import {
  Code,
  FileList,
  JsonView,
  LogLines,
  SkillLink,
  SkillName,
  Status,
  Tags,
  Time,
} from '../ui/values.tsx';

type Call = ResponseOf<'getCall'>;
type Span = Call['timeline'][number];

const OMITTED: Record<string, string> = {
  not_recorded: 'Not recorded, because of record: false.',
  unknown_skill: 'Not recorded, because the skill was not found.',
  too_large: 'Not recorded, because it is too large.',
};

export function CallPage({ id }: Required<Place>): VNode {
  const query = useQuery(() => api.get('/v1/calls/{id}', { path: { id } }), [id]);
  const call = query.data;
  return (
    <Page
      title={call ? `Call of ${call.skill}` : 'Call'}
      parent="calls"
      badges={call && <Status of={call.status} />}
      actions={call && <CallActions call={call} />}
    >
      <Loaded query={query}>
        {(call) => {
          const [{ error, parent_id } = {}] = call.timeline;
          return (
            <>
              {error && <ErrorNotice error={error} />}
              <Card>
                <Facts
                  of={{
                    Skill: call.version && <SkillLink {...call} />,
                    Caller: call.caller,
                    Ended: <Time at={call.at} exact />,
                    Duration: duration(call.execution_ms),
                    Id: call.job ? (
                      <a class="mono" href={href('jobs', id)}>
                        {id}
                      </a>
                    ) : (
                      <span class="mono">{id}</span>
                    ),
                    'Step of': parent_id && (
                      <a class="mono" href={href('calls', parent_id)}>
                        {parent_id}
                      </a>
                    ),
                  }}
                />
              </Card>
              <Timeline call={call} />
              <div class="columns">
                <CallInput call={call} />
                {call.status === 'succeeded' && (
                  <Card title="Output">
                    {call.output === undefined && <p class="muted">{OMITTED[call.omitted ?? '']}</p>}
                    <Result id={id} data={call.output} files={call.files} />
                  </Card>
                )}
              </div>
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

export function CallActions({ call }: { call: Call }): VNode {
  const { id, skill, version, status, input, output, input_files, redacted } = call;
  const [mayReplay, mayRun] = [useMay('administer'), useMay('run')];
  const hasInput = input !== undefined;
  const canBeCase = hasInput && (status === 'failed' || (output !== undefined && !input_files));
  return (
    <>
      {canBeCase && <SaveCaseButton load={() => api.get('/v1/calls/{id}/case', { path: { id } })} />}
      {mayRun && hasInput && !redacted?.some((path) => path.startsWith('/input')) && (
        <a
          class="button"
          href={href('skills', version ? `${skill}@${version}` : skill, { input: json(input, 2) })}
        >
          Edit and run
        </a>
      )}
      {mayReplay && hasInput && status === 'failed' && <ReplayButton against={skill} filter={{ id }} />}
    </>
  );
}

export function ReplayButton({
  against,
  filter,
}: {
  against: string;
  filter: { id: string } | { skill: string; since: string };
}): VNode {
  return (
    <DialogButton
      label={'id' in filter ? 'Replay' : 'Replay failures'}
      title={'id' in filter ? 'Replay this call' : `Replay the failed calls of the last ${filter.since}`}
      act={(fields) => api.post('/v1/replay', { body: { ...filter, against: fields('against').trim() } })}
      then={(report) => (
        <>
          <p>
            Against {report.against}: {report.fixed} fixed, {report.still_failing} still failing,{' '}
            {report.changed} changed, {report.skipped} skipped.
            {report.next_cursor && ' Older failures were not replayed.'}
          </p>
          <Table
            rows={report.results}
            columns={[
              { title: 'Verdict', cell: ({ verdict }) => <Status of={verdict} /> },
              {
                title: 'Result',
                kind: 'wide',
                cell: ({ reason, after }) => (
                  <span class="clamp">{reason ?? after?.error?.message ?? json(after?.data)}</span>
                ),
              },
            ]}
          />
        </>
      )}
    >
      <Field label="Version to run" hint="ID or ID@VERSION. Effects are turned off.">
        <input name="against" required defaultValue={against} autocomplete="off" />
      </Field>
    </DialogButton>
  );
}

export function CallInput({
  call: { input, omitted, context, input_files, redacted },
}: {
  call: Call;
}): VNode {
  return (
    <Card title="Input">
      {input === undefined ? (
        <p class="muted">{OMITTED[omitted ?? '']}</p>
      ) : (
        <JsonView name="Input" value={input} />
      )}
      <Context value={context} />
      <Facts
        of={{
          Files: input_files && <Tags of={input_files} />,
          'Hidden credentials': redacted && <Tags of={redacted} />,
        }}
      />
    </Card>
  );
}

export function Context({ value = {} }: { value?: object }): VNode | null {
  return Object.keys(value).length === 0 ? null : (
    <>
      <h3>Context</h3>
      <JsonView name="Context" value={value} />
    </>
  );
}

export function Result({
  id,
  data,
  files = [],
  repairs,
}: { id: string; data?: unknown } & Pick<Call, 'files'> & Pick<Span, 'repairs'>): VNode {
  return (
    <>
      <Repairs repairs={repairs} />
      {data !== undefined && <JsonView name="Output" value={data} />}
      <FileList files={files} source={{ collection: 'invocations', id }} />
    </>
  );
}

function Repairs({ repairs = [] }: Pick<Span, 'repairs'>): VNode | null {
  return repairs.length === 0 ? null : (
    <Notice>
      <strong>The input was repaired</strong>
      {repairs.map(({ path, message }) => (
        <p>
          {path && <code>{path}</code>} {message}
        </p>
      ))}
    </Notice>
  );
}

export function Steps({ steps = [] }: Pick<Span, 'steps'>): VNode {
  return (
    <Table
      rows={steps}
      columns={[
        { title: 'Step', cell: ({ id }) => id },
        { title: 'Skill', cell: ({ skill }) => skill },
        { title: 'Outcome', cell: ({ outcome }) => <Status of={outcome} /> },
      ]}
    />
  );
}

export function Timeline({ call: { timeline, truncated, effects } }: { call: Call }): VNode {
  const totalMs = Math.max(
    0.01,
    ...timeline.map((span) => span.start_ms + span.queued_ms + span.execution_ms),
  );
  const depths = new Map<string | undefined, number>();
  for (const { id, parent_id } of timeline) depths.set(id, (depths.get(parent_id) ?? -1) + 1);
  return (
    <>
      <Card title="Timeline">
        <div class="timeline">
          {timeline.map((span) => (
            <SpanRow
              span={span}
              totalMs={totalMs}
              depth={depths.get(span.id) ?? 0}
              isOpen={timeline.length === 1 || !!span.stack}
            />
          ))}
        </div>
        {truncated && <p class="muted">Some steps or log lines were left out.</p>}
      </Card>
      {effects && (
        <Card title="Effects">
          <Table
            rows={effects}
            columns={[
              { title: 'Started', cell: ({ skill, method, host }) => skill ?? `${method} ${host}` },
              { title: 'Outcome', cell: ({ outcome }) => <Status of={outcome} /> },
              { title: 'Times', kind: 'number', cell: ({ count = 1 }) => count },
            ]}
          />
        </Card>
      )}
    </>
  );
}

function SpanRow({
  span,
  totalMs,
  depth,
  isOpen,
}: {
  span: Span;
  totalMs: number;
  depth: number;
  isOpen: boolean;
}): VNode {
  const { start_ms, queued_ms, execution_ms, attempts = 1, error, stack, logs = [], repairs = [] } = span;
  const share = (ms: number): string => `${(ms / totalMs) * 100}%`;
  const notes = [
    attempts > 1 && plural(attempts, 'attempt'),
    repairs.length && plural(repairs.length, 'repair'),
    logs.length && plural(logs.length, 'log line'),
  ];
  return (
    <details open={isOpen}>
      <summary>
        <span style={{ paddingLeft: `${Math.min(depth, 6)}rem` }}>
          <SkillName {...span} /> {error && <Status of="failed">{error.code}</Status>}{' '}
          <Tags of={notes.filter((note) => typeof note === 'string')} />
        </span>
        <span class="track">
          <i class="queued" style={{ marginLeft: share(start_ms), width: share(queued_ms) }} />
          <i class={error ? 'failed' : 'ran'} style={{ width: share(execution_ms) }} />
        </span>
        <span class="number">{duration(execution_ms)}</span>
      </summary>
      <div class="stack">
        <p class="muted">
          Began at {duration(start_ms)}, waited {duration(queued_ms)} and ran for {duration(execution_ms)}.
        </p>
        {error && depth > 0 && <p class="text bad-text">{error.message}</p>}
        <Repairs repairs={repairs} />
        <Steps steps={span.steps} />
        {logs.length > 0 && (
          <>
            <h3>Logs</h3>
            <LogLines lines={logs} />
          </>
        )}
        {stack && (
          <>
            <h3>Stack</h3>
            <Code name="Stack" text={stack} />
          </>
        )}
      </div>
    </details>
  );
}
