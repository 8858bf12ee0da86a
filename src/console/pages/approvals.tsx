import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { api, type ResponseOf } from '../api.ts';
import { json } from '../format.ts';
import { POLL_MS, useAction, usePages, useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { may, SessionContext } from '../session.ts';
import { Field, type Fields, onSubmit, toast } from '../ui/actions.tsx';
import { Card, chosen, Empty, Facts, Loaded, Notice, Page, Table, Tabs } from '../ui/layout.tsx';
import { FileList, JsonView, SkillLink, Status, Tags, Time } from '../ui/values.tsx';
import { Context } from './call.tsx';
import { CallFilters, linkColumn } from './calls.tsx';

const VIEWS = {
  pending: 'Pending',
  approved: 'Approved',
  denied: 'Denied',
  expired: 'Expired',
  cancelled: 'Cancelled',
};

export function ApprovalsPage({ filters }: Place): VNode {
  const filter = { status: chosen(VIEWS, filters.status), skill: filters.skill, caller: filters.caller };
  const query = usePages(
    (page) => api.get('/v1/approvals', { query: { ...page, ...filter } }),
    [filter],
    POLL_MS,
  );
  return (
    <Page title="Approvals" about="Calls that wait until a person has seen them, oldest first.">
      <Card>
        <CallFilters {...filter}>
          <Tabs filter="status" options={VIEWS} value={filter.status} />
        </CallFilters>
        <Loaded query={query}>
          {({ approvals }) => (
            <Table
              rows={approvals}
              keyOf={({ id }) => id}
              empty={
                <Empty title={`No ${filter.status} approvals`}>
                  A skill's manifest or the policy says which calls need one.
                </Empty>
              }
              columns={[
                linkColumn('approvals'),
                {
                  title: 'Input',
                  kind: 'wide',
                  cell: ({ input }) => <span class="mono clamp">{json(input).slice(0, 400)}</span>,
                },
                { title: 'Caller', cell: ({ caller }) => caller },
                {
                  title: filter.status === 'pending' ? 'Expires' : 'Ended',
                  kind: 'number',
                  cell: ({ decided_at, expires_at }) => <Time at={decided_at ?? expires_at} />,
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

export function ApprovalPage({ id }: Required<Place>): VNode {
  const query = useQuery(() => api.get('/v1/approvals/{id}', { path: { id } }), [id], POLL_MS);
  const { data } = query;
  return (
    <div class="stack narrow">
      <Page
        title={data ? `Approval for ${data.skill}` : 'Approval'}
        parent="approvals"
        badges={data && <Status of={data.status} />}
      >
        <Loaded query={query}>
          {(approval) => (
            <>
              <Card>
                <Facts
                  of={{
                    Skill: <SkillLink {...approval} />,
                    Caller: approval.caller,
                    Asked: <Time at={approval.created_at} />,
                    Expires: approval.status === 'pending' && <Time at={approval.expires_at} />,
                    Job: (
                      <a href={href('jobs', approval.call_id)}>
                        {approval.step ? `Step ${approval.step}` : 'Open the job'}
                      </a>
                    ),
                    'Decided by': approval.decided_by,
                    Comment: approval.comment,
                  }}
                />
              </Card>
              <Card title="Input">
                <JsonView name="Input" value={approval.input} />
                <Context value={approval.context} />
                <FileList files={approval.files ?? []} />
                <Facts of={{ 'Hidden credentials': approval.redacted && <Tags of={approval.redacted} /> }} />
              </Card>
              {approval.status === 'pending' && <Decision {...approval} />}
            </>
          )}
        </Loaded>
      </Page>
    </div>
  );
}

function Decision({ id, caller }: ResponseOf<'getApproval'>): VNode {
  const session = useContext(SessionContext);
  // Messages are toasts, because this form disappears once anyone has decided.
  const { run, isBusy } = useAction((fields: Fields) => {
    const body = {
      decision: fields('decision') as 'approve' | 'deny',
      comment: fields('comment') || undefined,
    };
    return api.post('/v1/approvals/{id}', { path: { id }, body }).then(
      ({ status }) => toast(`The call was ${status}.`),
      (error: Error) => toast(error.message),
    );
  });
  if (!may(session, 'decide')) return <Notice>Only an approver or an admin can decide.</Notice>;
  const isOwn = session.caller?.who === caller;
  const button = (decision: string, tone: string, label: string): VNode => (
    <button name="decision" value={decision} class={tone} aria-busy={isBusy}>
      {label}
    </button>
  );
  return (
    <Card title="Decision">
      <form class="stack" onSubmit={onSubmit(run)}>
        {isOwn && <Notice tone="warn">You made this call, so someone else must approve it.</Notice>}
        <Field label="Comment" hint="Optional. If you deny the call, its caller sees this.">
          <textarea name="comment" rows={2} />
        </Field>
        <div class="row decision">
          {button('deny', 'danger', 'Deny')}
          {!isOwn && button('approve', 'primary', 'Approve')}
        </div>
      </form>
    </Card>
  );
}
