import type { VNode } from 'preact';
import { api, type ResponseOf } from '../api.ts';
import { duration, label } from '../format.ts';
import { useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { Diagram } from '../ui/diagram.tsx';
import { Card, chosen, Empty, Facts, Loaded, Notice, Page, Table, Tabs } from '../ui/layout.tsx';
import { Code, JsonView, SkillLink, Status, Tags } from '../ui/values.tsx';
import { Runner } from './run.tsx';

type Skill = ResponseOf<'describeSkill'> & Partial<ResponseOf<'inspectSkill'>>;

export function SkillPage({ id: ref, filters }: Required<Place>): VNode {
  const [mayInspect, mayRun] = [useMay('inspect'), useMay('run')];
  const path = { ref };
  const query = useQuery(
    (): Promise<Skill> =>
      mayInspect ? api.get('/v1/skills/{ref}/definition', { path }) : api.get('/v1/skills/{ref}', { path }),
    [ref],
  );
  const skill = query.data;
  const tabs: Record<string, string> = {
    ...(mayRun && !skill?.internal && { run: 'Run' }),
    details: 'Details',
    ...(skill?.diagram && { workflow: 'Workflow' }),
    schemas: 'Schemas',
  };
  const tab = chosen(tabs, filters.view);
  return (
    <Page
      title={skill?.id ?? ref}
      parent="skills"
      about={skill?.description}
      badges={
        skill && (
          <>
            <Tags of={[skill.version, skill.kind, ...(skill.internal ? ['internal'] : [])]} />
            {skill.status !== 'active' && <Status of={skill.status} />}
            {skill.has_effects && <Status of="warning">Has effects</Status>}
            {skill.may_need_approval && <Status of="warning">May need approval</Status>}
          </>
        )
      }
      actions={
        skill &&
        mayInspect && (
          <>
            <a class="button" href={href('calls', undefined, { skill: skill.id })}>
              Recent calls
            </a>
            <a class="button" href={href('releases', skill.id)}>
              Release
            </a>
          </>
        )
      }
    >
      <Loaded query={query}>
        {(skill) => (
          <>
            {skill.reason && <Notice tone="warn">{skill.reason}</Notice>}
            <Tabs filter="view" options={tabs} value={tab} />
            {tabs.run && (
              // It stays mounted, so that a look at the schema does not empty the form.
              <div hidden={tab !== 'run'}>
                <Runner key={filters.input} skill={skill} input={filters.input} />
              </div>
            )}
            {tab === 'details' && <Details skill={skill} />}
            {tab === 'workflow' && (
              <Card title="Steps">
                <Diagram mermaid={skill.diagram ?? ''} />
              </Card>
            )}
            {tab === 'schemas' && (
              <div class="columns">
                <Card title="Input schema">
                  <JsonView name="Input schema" value={skill.input_schema} />
                </Card>
                <Card title="Output schema">
                  {skill.output_schema ? (
                    <JsonView name="Output schema" value={skill.output_schema} />
                  ) : (
                    <Empty title="Any output is accepted" />
                  )}
                </Card>
              </div>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}

const tagsOf = (values: readonly string[] = []): VNode | false => values.length > 0 && <Tags of={values} />;

function Details({ skill }: { skill: Skill }): VNode {
  return (
    <>
      <div class="columns">
        <Card title="Settings">
          <Facts
            of={{
              Mode: label(skill.mode),
              Timeout: duration(skill.timeout_ms),
              Isolation: label(skill.isolation),
              Idempotent: skill.idempotent ? 'Yes' : 'No',
              Tags: tagsOf(skill.tags),
              'Routing keywords': tagsOf(skill.routing_keywords),
            }}
          />
        </Card>
        <Card title="Permissions">
          <Permissions skill={skill} />
        </Card>
      </div>
      {!skill.internal && <Versions id={skill.id} />}
      {skill.instructions && (
        <Card title="Instructions">
          <Code name="Instructions" text={skill.instructions} />
        </Card>
      )}
    </>
  );
}

/** Only operators are told the paths and hosts. */
function Permissions({ skill: { permissions, grants } }: { skill: Skill }): VNode {
  const hosts = Array.isArray(grants?.network)
    ? grants.network.map(({ methods, host }) => `${methods.join(', ')} ${host}`)
    : grants?.network && ['Any host'];
  const granted = {
    'Read files': permissions.read && (tagsOf(grants?.read) || 'Allowed'),
    'Write files': permissions.write && (tagsOf(grants?.write) || 'Allowed'),
    Network: permissions.network && (tagsOf(hosts) || 'Allowed'),
    Model: permissions.model && 'Allowed',
    Browser: permissions.browser && 'Allowed',
    Variables: tagsOf(grants?.env),
    Secrets: tagsOf(grants?.secrets),
    'Other skills': tagsOf(grants?.skills),
  };
  return Object.values(granted).some(Boolean) ? (
    <Facts of={granted} />
  ) : (
    <p class="muted">It has no grant for files, the network or the model.</p>
  );
}

function Versions({ id }: { id: string }): VNode {
  const query = useQuery(() => api.get('/v1/skills/{ref}/versions', { path: { ref: id } }), [id]);
  return (
    <Card title="Versions">
      <Loaded query={query}>
        {({ versions }) => (
          <Table
            rows={versions}
            columns={[
              { title: 'Version', cell: ({ version }) => <SkillLink skill={id} version={version} /> },
              { title: 'Status', cell: ({ status }) => <Status of={status} /> },
              {
                title: 'Digest',
                kind: 'wide',
                cell: ({ digest }) => <span class="mono muted">{digest}</span>,
              },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}
