import type { VNode } from 'preact';
import { api, ApiError, type ResponseOf } from '../api.ts';
import { count, duration, json, label, percent, plural } from '../format.ts';
import { POLL_MS, usePages, useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { DialogButton, Field } from '../ui/actions.tsx';
import { Card, chosen, Empty, Facts, Loaded, Notice, Page, Table, Tabs } from '../ui/layout.tsx';
import { Status, Tags, Time } from '../ui/values.tsx';
import { ReplayButton } from './call.tsx';
import { FiguresTable, PERIODS } from './overview.tsx';
import { shareText } from './releases.tsx';

type Release = ResponseOf<'getRelease'>;
type Change = Pick<Release, 'stable' | 'canary' | 'shadow'>;

const ROLES = ['stable', 'canary', 'shadow'] as const;

function roleOf(release: Release, version?: string): (typeof ROLES)[number] | undefined {
  return ROLES.find((role) => version === (role === 'stable' ? release.stable : release[role]?.version));
}

export function ReleasePage({ id, filters }: Required<Place>): VNode {
  const query = usePages(
    (page) => api.get('/v1/skills/{id}/release', { path: { id }, query: page }),
    [id],
    2 * POLL_MS,
  );
  const release = query.data;
  const mayChange = useMay('administer');
  return (
    <Page
      title={`Release of ${id}`}
      parent="releases"
      actions={
        mayChange &&
        release && (
          <>
            <ReplayButton
              against={`${id}@${release.versions[0]?.version}`}
              filter={{ skill: id, since: '24h' }}
            />
            <RollBackButton release={release} />
          </>
        )
      }
    >
      <Loaded query={query}>
        {(release) => (
          <>
            {release.warnings?.map((warning) => (
              <Notice tone="warn">{warning}</Notice>
            ))}
            <dl class="figures">
              {ROLES.map((role) => (
                <div class="card">
                  <dt>{label(role)}</dt>
                  <dd>
                    {(role === 'stable' ? release.stable : shareText(release[role])) ?? (
                      <span class="muted">None</span>
                    )}
                  </dd>
                </div>
              ))}
            </dl>
            <Versions release={release} mayChange={mayChange} />
            <Comparison release={release} since={chosen(PERIODS, filters.period)} />
            <Shadow release={release} />
            <Card title="History">
              <Table
                rows={release.history}
                empty={<Empty title="This release has never been changed" />}
                columns={[
                  { title: 'Action', cell: ({ action }) => label(action) },
                  { title: 'Stable', cell: ({ stable }) => stable },
                  { title: 'Canary', cell: ({ canary }) => shareText(canary) },
                  { title: 'Shadow', cell: ({ shadow }) => shareText(shadow) },
                  { title: 'When', kind: 'number', cell: ({ at }) => <Time at={at} /> },
                ]}
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function RollBackButton({
  release: { skill, revision, canary, shadow, previous },
}: {
  release: Release;
}): VNode | null {
  const trials = [canary && 'canary', shadow && 'shadow'].filter(Boolean).join(' and the ');
  if (!trials && previous.length === 0) return null;
  return (
    <DialogButton
      label="Roll back"
      tone="danger"
      title={`Roll back ${skill}?`}
      act={() =>
        api.post('/v1/skills/{id}/rollback', { path: { id: skill }, body: { if_revision: revision } })
      }
      then={({ stable, withdrawn }) =>
        `Rolled back. ${stable} is stable.${withdrawn?.jobs ? ` ${plural(withdrawn.jobs, 'accepted job')} will still run ${withdrawn.version}.` : ''}`
      }
    >
      <p>
        {trials
          ? `This ends the ${trials}. The stable version stays.`
          : `This restores ${previous[0]}, or an earlier stable version if that cannot run.`}
      </p>
    </DialogButton>
  );
}

function Versions({ release, mayChange }: { release: Release; mayChange: boolean }): VNode {
  return (
    <Card title="Versions">
      <Table
        rows={release.versions}
        keyOf={({ version = '' }) => version}
        columns={[
          {
            title: 'Version',
            cell: ({ version }) =>
              version && <a href={href('skills', `${release.skill}@${version}`)}>{version}</a>,
          },
          {
            title: 'State',
            cell: ({ version, standing, status }) => (
              <span class="tags">
                <Status of={roleOf(release, version) ?? standing} />
                {status !== 'active' && <Status of={status} />}
              </span>
            ),
          },
          { title: 'Origin', cell: ({ origin }) => label(origin) },
          { title: 'Pinned by', cell: ({ agents }) => agents.length > 0 && <Tags of={agents} /> },
          mayChange && {
            title: 'Actions',
            kind: 'actions',
            cell: ({ version, status }) =>
              version && <VersionActions release={release} version={version} status={status} />,
          },
        ]}
      />
    </Card>
  );
}

function VersionActions({
  release,
  version,
  status,
}: {
  release: Release;
  version: string;
  status: string;
}): VNode {
  const { skill: id, stable, revision } = release;
  // A request replaces the whole release, so it repeats the canary and shadow of other versions.
  const [canary, shadow] = [release.canary, release.shadow].map((share) =>
    share?.version === version ? undefined : share,
  );
  const change = (changed: Change): Promise<{ warnings?: string[] }> =>
    api.put('/v1/skills/{id}/release', {
      path: { id },
      body: { stable, canary, shadow, ...changed, if_revision: revision },
    });
  const report =
    (message: string) =>
    ({ warnings = [] }: { warnings?: string[] }) =>
      [message, ...warnings].join(' ');
  const trial = (role: 'canary' | 'shadow', defaultPercent: number, hint: string): VNode => (
    <DialogButton
      label={label(role)}
      confirmLabel={`Set ${role}`}
      title={`Run ${version} as the ${role}`}
      act={(fields) => change({ [role]: { version, percent: Number(fields('percent')) } })}
      then={report(`${version} is the ${role}.`)}
    >
      <Field label="Percent of calls" hint={hint}>
        <input
          name="percent"
          type="number"
          min={0}
          max={100}
          step="any"
          required
          defaultValue={String(release[role]?.percent ?? defaultPercent)}
        />
      </Field>
    </DialogButton>
  );
  const statusChange = status === 'active' ? 'revoke' : 'reinstate';
  return (
    <div class="row end">
      {version !== stable && status !== 'revoked' && (
        <>
          {stable &&
            trial(
              'shadow',
              100,
              'These calls are repeated on this version with effects off. Callers get the stable result.',
            )}
          {stable && trial('canary', 10, 'These callers get their result from this version.')}
          <DialogButton
            label="Promote"
            title={`Make ${version} the stable version?`}
            act={() => change({ stable: version })}
            then={report(`${version} is stable.`)}
          >
            <p>Callers that name no version get it from their next call. Agents keep their pins.</p>
          </DialogButton>
        </>
      )}
      <DialogButton
        label={label(statusChange)}
        tone={statusChange === 'revoke' ? 'danger' : undefined}
        title={`${label(statusChange)} ${version}?`}
        act={(fields) =>
          api.post(`/v1/skills/{id}/versions/{version}/${statusChange}`, {
            path: { id, version },
            body: { reason: fields('reason') || undefined },
          })
        }
        then={({ status }) => `${version} is ${status}.`}
      >
        <p>
          {statusChange === 'revoke'
            ? 'It stops working for every caller, including agents that pin it.'
            : 'Callers can use it again, with no warning.'}
        </p>
        <Field label="Reason" hint="Optional.">
          <input name="reason" autocomplete="off" />
        </Field>
      </DialogButton>
    </div>
  );
}

function Comparison({ release, since }: { release: Release; since: string }): VNode {
  const { skill } = release;
  const query = useQuery(
    () => api.get('/v1/stats', { query: { skill, since } }),
    [skill, since],
    2 * POLL_MS,
  );
  const name = (version: string): VNode => {
    const role = roleOf(release, version);
    return (
      <>
        {version} {role && <Status of={role} />}
      </>
    );
  };
  return (
    <Card title="Traffic by version" actions={<Tabs filter="period" options={PERIODS} value={since} />}>
      <Loaded query={query}>
        {({ versions = [] }) => <FiguresTable title="Version" groups={versions} name={name} />}
      </Loaded>
    </Card>
  );
}

/** Shows the current shadow, or else the last one. */
function Shadow({ release: { skill, shadow } }: { release: Release }): VNode | null {
  const query = useQuery(
    () => api.get('/v1/skills/{id}/shadow', { path: { id: skill } }),
    [skill, shadow],
    shadow && POLL_MS,
  );
  const hadNone = query.error instanceof ApiError && query.error.body.code === 'NOT_FOUND';
  if (!shadow && (hadNone || !(query.data ?? query.error))) return null;
  return (
    <Card title={shadow ? 'Shadow results' : 'Results of the last shadow'}>
      <Loaded query={query}>
        {({ compared, agreed, not_run, dropped, stable, candidate, differences, notes }) => (
          <>
            <Facts
              of={{
                Agreement: percent(agreed, compared),
                Compared: count(compared),
                'Could not run': count(not_run),
                Dropped: count(dropped),
              }}
            />
            {notes.map((note) => (
              <Notice tone="warn">{note}</Notice>
            ))}
            <Table
              rows={[stable, candidate]}
              columns={[
                { title: 'Version', cell: ({ version }) => version },
                { title: 'Errors', kind: 'number', cell: ({ errors }) => percent(errors, compared) },
                { title: 'Median', kind: 'number', cell: ({ latency_ms }) => duration(latency_ms.p50) },
                { title: '95th', kind: 'number', cell: ({ latency_ms }) => duration(latency_ms.p95) },
              ]}
            />
            {differences.map(({ field, count, samples }, index) => (
              <details key={field} open={index === 0}>
                <summary>
                  <code>{field || '/'}</code> differs in {plural(count, 'call')}
                </summary>
                <Table
                  rows={samples}
                  columns={[
                    { title: 'Input', cell: ({ input }) => <span class="mono">{input}</span> },
                    {
                      title: `Stable ${stable.version}`,
                      cell: (sample) => <del>{json(sample.stable) || 'absent'}</del>,
                    },
                    {
                      title: `Shadow ${candidate.version}`,
                      cell: (sample) => <ins>{json(sample.candidate) || 'absent'}</ins>,
                    },
                  ]}
                />
              </details>
            ))}
          </>
        )}
      </Loaded>
    </Card>
  );
}
