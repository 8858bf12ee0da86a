import type { VNode } from 'preact';
import { api, type ResponseOf } from '../api.ts';
import { plural } from '../format.ts';
import { useLocalPages, useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { DialogButton, Field, FilterBox } from '../ui/actions.tsx';
import { Card, Empty, Loaded, Page, Table } from '../ui/layout.tsx';
import { SkillName, Status, Tags } from '../ui/values.tsx';
import { ProblemTable } from './overview.tsx';

export function shareText(share?: { version: string; percent: number }): string | undefined {
  return share && `${share.version} at ${share.percent}%`;
}

export function ReleasesPage({ filters: { search = '' } }: Place): VNode {
  const all = useQuery(async () => (await api.get('/v1/releases')).releases, []);
  const query = useLocalPages(all, search, ({ skill }) => skill);
  return (
    <Page
      title="Releases"
      about="Which version of a skill gets the traffic."
      actions={useMay('administer') && <PublishButton />}
    >
      <Card
        title="Published or released skills"
        actions={<FilterBox filter="search" label="Search releases" value={search} />}
      >
        <Loaded query={query}>
          {(releases) => (
            <Table
              rows={releases}
              keyOf={({ skill }) => skill}
              empty={
                <Empty title="No releases to show">
                  Publish an archive, or open a skill and choose Release.
                </Empty>
              }
              columns={[
                { title: 'Skill', cell: ({ skill }) => <a href={href('releases', skill)}>{skill}</a> },
                { title: 'Stable', cell: ({ stable }) => stable },
                {
                  title: 'Canary',
                  cell: ({ canary }) => canary && <Status of="canary">{shareText(canary)}</Status>,
                },
                {
                  title: 'Shadow',
                  cell: ({ shadow }) => shadow && <Status of="shadow">{shareText(shadow)}</Status>,
                },
                {
                  title: 'Unreleased',
                  cell: ({ unreleased }) => unreleased.length > 0 && <Tags of={unreleased} />,
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function PublishButton(): VNode {
  return (
    <DialogButton
      label="Publish an archive"
      confirmLabel="Publish"
      tone="primary"
      title="Publish an archive"
      act={(_fields, body) => api.post('/v1/skills', { body })}
      then={(published) => <Published {...published} />}
    >
      <Field
        label="Archive"
        hint="A .tar.gz or .zip of a skill or a pack. It is linted and tested first. An existing stable version keeps its traffic."
      >
        <input type="file" name="archive" required accept=".zip,.gz,.tgz" />
      </Field>
    </DialogButton>
  );
}

function Published({ skills, warnings, cases }: ResponseOf<'publish'>): VNode {
  return (
    <>
      <Table
        rows={skills}
        columns={[
          {
            title: 'Skill',
            cell: ({ id, version }) => (
              <a href={href('releases', id)}>
                <SkillName skill={id} version={version} />
              </a>
            ),
          },
          { title: 'Status', cell: ({ status }) => <Status of={status} /> },
          { title: 'Stable', cell: ({ stable }) => stable },
        ]}
      />
      <p class="muted">
        {plural(cases.filter(({ status }) => status === 'passed').length, 'test case')} passed.
      </p>
      <ProblemTable problems={warnings} />
    </>
  );
}
