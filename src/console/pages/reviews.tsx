import type { VNode } from 'preact';
import { parseJson, tryParseJson } from '../../core/json.ts';
import { api, type ResponseOf } from '../api.ts';
import { json } from '../format.ts';
import { POLL_MS, useAction, usePages, useQuery } from '../hooks.ts';
import { href, type Place } from '../location.ts';
import { useMay } from '../session.ts';
import { DialogButton, Field, FilterBox, onSubmit, SaveCaseButton, toast } from '../ui/actions.tsx';
import { Card, chosen, Empty, ErrorNotice, Facts, Loaded, Page, Table, Tabs } from '../ui/layout.tsx';
import { Code, JsonView, SkillLink, Status, Time } from '../ui/values.tsx';
import { linkColumn } from './calls.tsx';

const VIEWS = { open: 'Open', resolved: 'Resolved', dismissed: 'Dismissed' };

export function ReviewsPage({ filters }: Place): VNode {
  const filter = { status: chosen(VIEWS, filters.status), skill: filters.skill };
  const query = usePages(
    (page) => api.get('/v1/reviews', { query: { ...page, ...filter } }),
    [filter],
    POLL_MS,
  );
  return (
    <Page
      title="Reviews"
      about="Model outputs that failed validation twice. A corrected one can become a test case."
    >
      <Card>
        <div class="card-head">
          <Tabs filter="status" options={VIEWS} value={filter.status} />
          <FilterBox filter="skill" label="Skill id" value={filter.skill} />
        </div>
        <Loaded query={query}>
          {({ reviews }) => (
            <Table
              rows={reviews}
              keyOf={({ id }) => id}
              empty={<Empty title={`No ${filter.status} reviews`} />}
              columns={[
                linkColumn('reviews'),
                {
                  title: 'Error',
                  kind: 'wide',
                  cell: ({ error }) => <span class="clamp">{error?.message}</span>,
                },
                { title: 'Created', kind: 'number', cell: ({ created_at }) => <Time at={created_at} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

export function ReviewPage({ id }: Required<Place>): VNode {
  const path = { id };
  const query = useQuery(() => api.get('/v1/reviews/{id}', { path }), [id]);
  const { data } = query;
  const isOpen = useMay('decide') && data?.status === 'open';
  return (
    <div class="stack narrow">
      <Page
        title={data ? `Review of ${data.skill}` : 'Review'}
        parent="reviews"
        badges={data && <Status of={data.status} />}
        actions={
          isOpen ? (
            <DialogButton
              label="Dismiss"
              title="Dismiss this review?"
              act={() => api.post('/v1/reviews/{id}/dismiss', { path })}
              then={() => 'The review was dismissed.'}
            >
              <p>It is closed without a corrected output.</p>
            </DialogButton>
          ) : (
            data?.status === 'resolved' && (
              <SaveCaseButton load={() => api.get('/v1/reviews/{id}/case', { path })} />
            )
          )
        }
      >
        <Loaded query={query}>
          {(review) => (
            <>
              <Card>
                <Facts
                  of={{
                    Skill: <SkillLink {...review} />,
                    Created: <Time at={review.created_at} />,
                    Call: <a href={href('calls', review.invocation_id)}>Open the call</a>,
                  }}
                />
              </Card>
              <Card title="Input">
                {review.input ? (
                  <JsonView name="Input" value={review.input} />
                ) : (
                  <p class="muted">The input was not recorded, so this review can only be dismissed.</p>
                )}
              </Card>
              {review.answer !== undefined && (
                <Card title="The model's answer">
                  <Code name="The model's answer" text={review.answer} />
                  <p class="text bad-text">{review.error?.message}</p>
                </Card>
              )}
              {review.output !== undefined && (
                <Card title="Corrected output">
                  <JsonView name="Corrected output" value={review.output} />
                </Card>
              )}
              {isOpen && review.input && <Correction {...review} />}
            </>
          )}
        </Loaded>
      </Page>
    </div>
  );
}

function Correction({ id, answer = '' }: ResponseOf<'getReview'>): VNode {
  const { run, isBusy, error } = useAction(async (text: string) => {
    await api.post('/v1/reviews/{id}/resolve', { path: { id }, body: { output: parseJson(text) } });
    toast('The review was resolved.');
  });
  return (
    <Card title="Correction">
      <form class="stack" onSubmit={onSubmit((fields) => run(fields('output')))}>
        <Field label="The correct output, as JSON" hint="It must pass the skill's schema and validator.">
          <textarea
            class="mono"
            name="output"
            rows={6}
            required
            spellcheck={false}
            defaultValue={json(tryParseJson(answer) ?? answer, 2)}
          />
        </Field>
        {error && <ErrorNotice error={error} />}
        <div class="row decision">
          <button class="primary" aria-busy={isBusy}>
            Resolve
          </button>
        </div>
      </form>
    </Card>
  );
}
