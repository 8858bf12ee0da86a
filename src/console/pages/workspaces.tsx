import type { VNode } from 'preact';
import { api, ApiError } from '../api.ts';
import { size } from '../format.ts';
import { POLL_MS, useLocalPages, usePages, useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { DialogButton, FilterBox } from '../ui/actions.tsx';
import { Card, Empty, Facts, Loaded, Page, Table } from '../ui/layout.tsx';
import { FileList, Status, Tags, Time } from '../ui/values.tsx';

export function WorkspacesPage({ filters: { caller } }: Place): VNode {
  const query = usePages(
    (page) => api.get('/v1/workspaces', { query: { ...page, caller } }),
    [caller],
    2 * POLL_MS,
  );
  const areOff = query.error instanceof ApiError && query.error.body.code === 'PERMISSION_DENIED';
  return (
    <Page title="Workspaces" about="Sandboxed folders in which callers run their own code.">
      {areOff ? (
        <Card>
          <Empty title="Workspaces are off">
            Start the service with <code>--workspaces</code> to turn them on.
          </Empty>
        </Card>
      ) : (
        <Card title="All workspaces" actions={<FilterBox filter="caller" label="Caller" value={caller} />}>
          <Loaded query={query}>
            {({ workspaces }) => (
              <Table
                rows={workspaces}
                keyOf={({ id }) => id}
                empty={
                  <Empty title="No workspaces to show">One is created when a model first runs code.</Empty>
                }
                columns={[
                  {
                    title: 'Workspace',
                    cell: ({ id }) => (
                      <a class="mono" href={href('workspaces', id)}>
                        {id}
                      </a>
                    ),
                  },
                  { title: 'State', cell: ({ active }) => <Status of={active ? 'active' : 'idle'} /> },
                  { title: 'Caller', cell: ({ caller }) => caller },
                  { title: 'Size', kind: 'number', cell: (workspace) => size(workspace.size) },
                  { title: 'Expires', kind: 'number', cell: ({ expires_at }) => <Time at={expires_at} /> },
                ]}
              />
            )}
          </Loaded>
        </Card>
      )}
    </Page>
  );
}

export function WorkspacePage({ id, filters: { search = '' } }: Required<Place>): VNode {
  const path = { id };
  const query = useQuery(() => api.get('/v1/workspaces/{id}', { path }), [id]);
  const allFiles = useQuery(async () => (await api.get('/v1/workspaces/{id}/files', { path })).files, [id]);
  const files = useLocalPages(allFiles, search, (file) => file.path);
  async function remove(): Promise<void> {
    await api.delete('/v1/workspaces/{id}', { path });
    location.replace(href('workspaces'));
  }
  return (
    <Page
      title="Workspace"
      parent="workspaces"
      badges={query.data && <Status of={query.data.active ? 'active' : 'idle'} />}
      actions={
        useMay('administer') &&
        query.data && (
          <DialogButton
            label="Delete"
            tone="danger"
            title="Delete this workspace?"
            act={remove}
            then={() => 'The workspace was deleted.'}
          >
            <p>Its files are deleted too. This cannot be undone.</p>
          </DialogButton>
        )
      }
    >
      <Loaded query={query}>
        {(workspace) => (
          <>
            <Card>
              <Facts
                of={{
                  Caller: workspace.caller,
                  Size: size(workspace.size),
                  Created: <Time at={workspace.created_at} />,
                  Expires: <Time at={workspace.expires_at} />,
                  Skills: workspace.skills.length > 0 && <Tags of={workspace.skills} />,
                  Id: <span class="mono">{id}</span>,
                }}
              />
            </Card>
            <Card title="Files" actions={<FilterBox filter="search" label="Search files" value={search} />}>
              <Loaded query={files}>
                {(files) => (
                  <FileList
                    files={files}
                    source={{ collection: 'workspaces', id }}
                    empty={<Empty title="No files to show" />}
                  />
                )}
              </Loaded>
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
