import type { VNode } from 'preact';
import { api } from '../api.ts';
import { json } from '../format.ts';
import { useAction, usePages } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { FilterBox, onSubmit } from '../ui/actions.tsx';
import { Card, Empty, ErrorNotice, Loaded, Notice, Page, Table } from '../ui/layout.tsx';
import { SkillLink, SkillName, Tags } from '../ui/values.tsx';

export function SkillsPage({ filters: { search } }: Place): VNode {
  const query = usePages((page) => api.get('/v1/skills', { query: { ...page, search } }), [search]);
  const empty = search ? (
    <Empty title="No skill has these words">The search covers ids, summaries and tags.</Empty>
  ) : (
    <Empty title="No skills yet">Add a folder to the skills directory, or publish an archive.</Empty>
  );
  return (
    <Page title="Skills" about="What agents can call on this service.">
      <Routing />
      <Card title="Catalog" actions={<FilterBox filter="search" label="Search skills" value={search} />}>
        <Loaded query={query}>
          {({ skills }) => (
            <Table
              rows={skills}
              keyOf={({ id }) => id}
              empty={empty}
              columns={[
                {
                  title: 'Skill',
                  cell: ({ id, version }) => (
                    <a href={href('skills', id)}>
                      <SkillName skill={id} version={version} />
                    </a>
                  ),
                },
                { title: 'Summary', kind: 'wide', cell: ({ summary }) => summary },
                { title: 'Tags', cell: ({ tags }) => tags.length > 0 && <Tags of={tags} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function Routing(): VNode {
  const mayRun = useMay('run');
  const { run, isBusy, result, error } = useAction(async (text: string) => {
    const routed = await api.post('/v1/route', { body: { query: text } });
    const ref = mayRun && routed.confident ? routed.matches[0]?.id : undefined;
    // The ranking is worth showing even if the extraction fails.
    const extracted =
      ref &&
      (await api.post('/v1/skills/{ref}/extract', { path: { ref }, body: { text } }).catch(() => undefined));
    return { ...routed, ref, extracted };
  });
  return (
    <Card title="Route a request">
      <form class="row fill" onSubmit={onSubmit((fields) => run(fields('text')))}>
        <input
          name="text"
          required
          autocomplete="off"
          aria-label="What a user might say"
          placeholder="What a user might say"
        />
        <button aria-busy={isBusy}>Route</button>
      </form>
      {error && <ErrorNotice error={error} />}
      {result && (
        <>
          <div role="status">
            <Notice tone={result.confident ? 'good' : 'warn'}>
              <p>
                {result.confident
                  ? `This goes to ${result.matches[0]?.id}.`
                  : 'No single skill clearly fits.'}{' '}
                {result.notice}
              </p>
              {result.extracted && (
                <p>
                  <code>{json(result.extracted.input)}</code> {result.extracted.question}{' '}
                  <a href={href('skills', result.ref, { input: json(result.extracted.input) })}>
                    Open with these arguments
                  </a>
                </p>
              )}
            </Notice>
          </div>
          <Table
            rows={result.matches}
            columns={[
              { title: 'Match', cell: ({ id, version }) => <SkillLink skill={id} version={version} /> },
              { title: 'Reason', kind: 'wide', cell: ({ reason }) => reason },
              { title: 'Score', kind: 'number', cell: ({ score }) => score.toFixed(2) },
            ]}
          />
        </>
      )}
    </Card>
  );
}
