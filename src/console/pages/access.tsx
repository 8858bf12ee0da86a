import type { VNode } from 'preact';
import { api, type ResponseOf } from '../api.ts';
import { count, label } from '../format.ts';
import { useLocalPages, useQuery } from '../hooks.ts';
import type { Place } from '../location.ts';
import { useMay } from '../session.ts';
import { DialogButton, Field, type Fields, FilterBox } from '../ui/actions.tsx';
import { Card, Empty, Loaded, Notice, Page, Table } from '../ui/layout.tsx';
import { Code, Tags, Time } from '../ui/values.tsx';

type Agent = ResponseOf<'getAgent'>;

const SHOWN_PINS = 6;

function showKey({ name, key }: { name: string; key?: string }): VNode | string {
  if (!key) return `${name} was updated.`;
  return (
    <>
      <Notice tone="warn">Copy the key of {name} now. It is shown only once.</Notice>
      <Code name="Key" text={key} />
    </>
  );
}

function NameField(): VNode {
  return (
    <Field label="Name" hint="Letters, digits, _ and -.">
      <input name="name" required autocomplete="off" />
    </Field>
  );
}

export function AgentsPage({ filters: { search = '' } }: Place): VNode {
  const all = useQuery(async () => (await api.get('/v1/agents')).agents, []);
  const query = useLocalPages(all, search, ({ name }) => name);
  const mayChange = useMay('administer');
  async function create(fields: Fields): ReturnType<typeof saveAgent> {
    const name = fields('name').trim();
    // The route would replace that agent's pins.
    const { agents } = await api.get('/v1/agents');
    if (agents.some((agent) => agent.name === name))
      throw new Error(`The agent ${name} exists. Edit it instead.`);
    return saveAgent(name, fields);
  }
  return (
    <Page
      title="Agents"
      about="Each agent has its own key, and can call only the versions pinned for it."
      actions={
        mayChange && (
          <DialogButton
            label="New agent"
            confirmLabel="Create"
            tone="primary"
            title="New agent"
            act={create}
            then={showKey}
          >
            {all.data?.length === 0 && (
              <Notice tone="warn">Once an agent has been created, every call needs a key.</Notice>
            )}
            <NameField />
            <AgentFields />
          </DialogButton>
        )
      }
    >
      <Card title="All agents" actions={<FilterBox filter="search" label="Search agents" value={search} />}>
        <Loaded query={query}>
          {(agents) => (
            <Table
              rows={agents}
              keyOf={({ name }) => name}
              empty={
                <Empty title="No agents to show">
                  An agent's pins keep a release from changing what it runs.
                </Empty>
              }
              columns={[
                { title: 'Agent', cell: ({ name }) => <strong>{name}</strong> },
                { title: 'Pinned skills', kind: 'wide', cell: (agent) => <Pins {...agent} /> },
                { title: 'Workspaces', cell: ({ workspaces }) => (workspaces ? 'Allowed' : 'No') },
                { title: 'Updated', kind: 'number', cell: ({ updated_at }) => <Time at={updated_at} /> },
                mayChange && {
                  title: 'Actions',
                  kind: 'actions',
                  cell: (agent) => <AgentActions agent={agent} />,
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function Pins({ pins }: Agent): VNode {
  const refs = Object.entries(pins).map(([id, { version }]) => `${id}@${version}`);
  return (
    <Tags
      of={
        refs.length > SHOWN_PINS
          ? [...refs.slice(0, SHOWN_PINS), `${count(refs.length - SHOWN_PINS)} more`]
          : refs
      }
    />
  );
}

function saveAgent(name: string, fields: Fields): Promise<ResponseOf<'putAgent'>> {
  const refs = fields('skills')
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  const skills = Object.fromEntries(
    refs.map((ref) => (ref.includes('@') ? ref : `${ref}@*`).split(/@(.*)/, 2) as [string, string]),
  );
  return api.put('/v1/agents/{name}', {
    path: { name },
    body: { skills, workspaces: !!fields('workspaces') },
  });
}

function AgentFields({ agent }: { agent?: Agent }): VNode {
  const refs = Object.entries(agent?.pins ?? {}).map(([id, { range }]) => `${id}@${range}`);
  return (
    <>
      <Field
        label="Skills"
        hint="One ID or ID@RANGE on each line. Saving resolves every range again, and pins the result."
      >
        <textarea class="mono" name="skills" rows={5} spellcheck={false} defaultValue={refs.join('\n')} />
      </Field>
      <label class="row">
        <input type="checkbox" name="workspaces" defaultChecked={agent?.workspaces} /> May run its own code in
        workspaces
      </label>
    </>
  );
}

function AgentActions({ agent }: { agent: Agent }): VNode {
  const { name } = agent;
  const path = { name };
  return (
    <div class="row end">
      <DialogButton
        label="Edit"
        confirmLabel="Save"
        title={`Edit ${name}`}
        act={(fields) => saveAgent(name, fields)}
        then={showKey}
      >
        <AgentFields agent={agent} />
      </DialogButton>
      <DialogButton
        label="Rotate key"
        title={`Rotate the key of ${name}?`}
        act={() => api.post('/v1/agents/{name}/rotate', { path })}
        then={showKey}
      >
        <p>Its current key stops working at once.</p>
      </DialogButton>
      <DialogButton
        label="Delete"
        tone="danger"
        title={`Delete ${name}?`}
        act={() => api.delete('/v1/agents/{name}', { path })}
        then={() => `${name} was deleted.`}
      >
        <p>Its key stops working. This cannot be undone.</p>
      </DialogButton>
    </div>
  );
}

export function KeysPage({ filters: { search = '' } }: Place): VNode {
  const all = useQuery(async () => (await api.get('/v1/keys')).keys, []);
  const query = useLocalPages(all, search, ({ name }) => name);
  const mayChange = useMay('administer');
  const create = (fields: Fields): Promise<ResponseOf<'createKey'>> =>
    api.post('/v1/keys', {
      body: { name: fields('name').trim(), role: fields('role') as ResponseOf<'createKey'>['role'] },
    });
  return (
    <Page
      title="Keys"
      about="A key for each person, so that the audit log says who acted."
      actions={
        mayChange && (
          <DialogButton
            label="New key"
            confirmLabel="Create"
            tone="primary"
            title="New key"
            act={create}
            then={showKey}
          >
            <NameField />
            <Field label="Role">
              <select name="role">
                <option value="viewer">Viewer: reads everything</option>
                <option value="approver">Approver: also decides approvals and reviews</option>
                <option value="admin">Admin: does everything</option>
              </select>
            </Field>
          </DialogButton>
        )
      }
    >
      <Card title="Named keys" actions={<FilterBox filter="search" label="Search keys" value={search} />}>
        <Loaded query={query}>
          {(keys) => (
            <Table
              rows={keys}
              keyOf={({ name }) => name}
              empty={
                <Empty title="No named keys to show">The admin key works without being listed here.</Empty>
              }
              columns={[
                { title: 'Name', cell: ({ name }) => <strong>{name}</strong> },
                { title: 'Role', cell: ({ role }) => label(role) },
                { title: 'Created by', cell: ({ created_by }) => created_by },
                { title: 'Created', kind: 'number', cell: ({ created_at }) => <Time at={created_at} /> },
                mayChange && {
                  title: 'Actions',
                  kind: 'actions',
                  cell: ({ name }) => (
                    <DialogButton
                      label="Revoke"
                      tone="danger"
                      title={`Revoke the key of ${name}?`}
                      act={() => api.delete('/v1/keys/{name}', { path: { name } })}
                      then={() => `The key of ${name} was revoked.`}
                    >
                      <p>It stops working, and its browser sessions end.</p>
                    </DialogButton>
                  ),
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
