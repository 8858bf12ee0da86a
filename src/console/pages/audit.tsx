import type { VNode } from 'preact';
import { api } from '../api.ts';
import { usePages } from '../hooks.ts';
import type { Place } from '../location.ts';
import { FilterBox } from '../ui/actions.tsx';
import { Card, Empty, Loaded, Page, Table } from '../ui/layout.tsx';
import { JsonView, Time } from '../ui/values.tsx';

export function AuditPage({ filters: { action, subject } }: Place): VNode {
  const query = usePages(
    (page) => api.get('/v1/audit', { query: { ...page, action, subject } }),
    [action, subject],
  );
  const filters = (
    <>
      <FilterBox filter="action" label="Action" value={action} />
      <FilterBox filter="subject" label="Subject" value={subject} />
    </>
  );
  return (
    <Page title="Audit log" about="What operators have changed or decided, newest first.">
      <Card title="Entries" actions={filters}>
        <Loaded query={query}>
          {({ entries }) => (
            <Table
              rows={entries}
              keyOf={({ at, action, subject }) => at + action + subject}
              empty={
                <Empty title="No entries to show">
                  Releases, decisions and changes to agents and keys are recorded here.
                </Empty>
              }
              columns={[
                { title: 'Action', cell: ({ action }) => <span class="badge">{action}</span> },
                {
                  title: 'Subject',
                  kind: 'wide',
                  cell: ({ subject, detail }) =>
                    detail ? (
                      <details>
                        <summary>{subject}</summary>
                        <JsonView name="Detail" value={detail} />
                      </details>
                    ) : (
                      subject
                    ),
                },
                { title: 'Who', cell: ({ who, email }) => email ?? who },
                { title: 'From', cell: ({ from }) => from },
                { title: 'When', kind: 'number', cell: ({ at }) => <Time at={at} exact /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
