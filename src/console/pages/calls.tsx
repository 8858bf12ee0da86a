import type { VNode } from 'preact';
import { api } from '../api.ts';
import { duration } from '../format.ts';
import { POLL_MS, usePages } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { FilterBox } from '../ui/actions.tsx';
import { Card, chosen, type Column, Empty, Loaded, Page, Table, Tabs } from '../ui/layout.tsx';
import { SkillName, Status, Time } from '../ui/values.tsx';

const VIEWS = { all: 'Recent', succeeded: 'Succeeded', failed: 'Failed' };

export function CallsPage({ filters: { status, skill, caller } }: Place): VNode {
  const view = chosen(VIEWS, status);
  return (
    <Page
      title="Calls"
      about={
        view === 'failed'
          ? 'Failed calls and steps of every replica, from the journal.'
          : 'The latest calls that this replica has served since it started.'
      }
    >
      <Card>
        <CallFilters skill={skill} caller={caller}>
          <Tabs filter="status" options={VIEWS} value={view} />
        </CallFilters>
        {view === 'failed' ? (
          <FailedCalls skill={skill} caller={caller} />
        ) : (
          <RecentCalls skill={skill} caller={caller} status={view === 'all' ? undefined : view} />
        )}
      </Card>
    </Page>
  );
}

type Filter = { skill?: string; caller?: string };

export function CallFilters({ skill, caller, children }: Filter & { children: VNode }): VNode {
  return (
    <div class="card-head">
      {children}
      <div class="row fill">
        <FilterBox filter="skill" label="Skill id" value={skill} />
        <FilterBox filter="caller" label="Caller" value={caller} />
      </div>
    </div>
  );
}

/** The first column of a list whose rows each have a page. */
export function linkColumn(section: string): Column<{ id: string; skill: string; version?: string }> {
  return {
    title: 'Skill',
    cell: ({ id, skill, version }) => (
      <a href={href(section, id)}>
        <SkillName skill={skill} version={version} />
      </a>
    ),
  };
}

function RecentCalls(filter: Filter & { status?: 'succeeded' }): VNode {
  const query = usePages(
    (page) => api.get('/v1/calls', { query: { ...page, ...filter } }),
    [filter],
    POLL_MS,
  );
  return (
    <Loaded query={query}>
      {({ calls }) => (
        <Table
          rows={calls}
          keyOf={({ id, at }) => id + at}
          empty={<Empty title="No calls to show">Calls appear here as they finish.</Empty>}
          columns={[
            linkColumn('calls'),
            { title: 'Result', cell: ({ status, code }) => <Status of={status}>{code}</Status> },
            { title: 'Caller', cell: ({ caller }) => caller },
            { title: 'Duration', kind: 'number', cell: ({ execution_ms }) => duration(execution_ms) },
            { title: 'Ended', kind: 'number', cell: ({ at }) => <Time at={at} /> },
          ]}
        />
      )}
    </Loaded>
  );
}

function FailedCalls(filter: Filter): VNode {
  const query = usePages(
    (page) => api.get('/v1/invocations', { query: { ...page, ...filter } }),
    [filter],
    2 * POLL_MS,
  );
  return (
    <Loaded query={query}>
      {({ invocations }) => (
        <Table
          rows={invocations}
          keyOf={({ id, at }) => id + at}
          empty={<Empty title="No failed calls" />}
          columns={[
            linkColumn('calls'),
            {
              title: 'Error',
              kind: 'wide',
              cell: ({ error }) => (
                <>
                  <Status of="failed">{error.code}</Status>
                  <small class="clamp">{error.message}</small>
                </>
              ),
            },
            { title: 'Caller', cell: ({ caller }) => caller },
            { title: 'Ended', kind: 'number', cell: ({ at }) => <Time at={at} /> },
          ]}
        />
      )}
    </Loaded>
  );
}
