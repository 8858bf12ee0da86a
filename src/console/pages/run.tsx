import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { isJsonObject, type JsonObject, stringifyJson, textOf } from '../../core/json.ts';
import { api, ApiError, type ResponseOf } from '../api.ts';
import { duration } from '../format.ts';
import { useAction } from '../hooks.ts';
import { href } from '../location.ts';
import { fieldsOf, type FormField, toInput, toTexts } from '../schema-form.ts';
import { useMay } from '../session.ts';
import { Field, onSubmit, toast } from '../ui/actions.tsx';
import { Card, Empty, ErrorNotice } from '../ui/layout.tsx';
import { Status } from '../ui/values.tsx';
import { Result } from './call.tsx';
import { JobProgress, useJob } from './jobs.tsx';

type Skill = ResponseOf<'describeSkill'>;

/** The arguments as one text for each field, or as one JSON text. */
type Draft = string[] | string;

export function Runner({ skill, input }: { skill: Skill; input?: string }): VNode {
  // Each action reloads the skill. The form stays with the version that it was made for.
  const [{ id, version, input_schema, examples }] = useState(skill);
  const fields = useMemo(() => fieldsOf(input_schema as JsonObject), []);
  const draftOf = (text: string): Draft => (fields.length > 0 && toTexts(fields, text)) || text;
  const [draft, setDraft] = useState(() => draftOf(input ?? '{}'));
  const inputText = (): string => (typeof draft === 'string' ? draft : toInput(fields, draft));
  const example = examples.find((each) => isJsonObject(each))?.input;

  const { run, isBusy, result, error } = useAction((form: FormData) => {
    const header = form.has('job') ? ({ Prefer: 'respond-async' } as const) : undefined;
    form.delete('job');
    form.set('input', inputText());
    return api.post('/v1/skills/{ref}/invoke', { path: { ref: `${id}@${version}` }, header, body: form });
  });
  function switchEditor(): void {
    const other = typeof draft === 'string' ? toTexts(fields, draft) : inputText();
    if (other) setDraft(other);
    else toast('The form cannot show this JSON without changing it.');
  }
  const callId = error instanceof ApiError ? error.callId : result?.id;
  const mayInspect = useMay('inspect');
  return (
    <div class="columns">
      <Card
        title="Input"
        actions={
          <>
            {example !== undefined && (
              <button onClick={() => setDraft(draftOf(stringifyJson(example, 2)))}>Use example</button>
            )}
            {fields.length > 0 && (
              <button onClick={switchEditor}>
                {typeof draft === 'string' ? 'Edit as form' : 'Edit as JSON'}
              </button>
            )}
          </>
        }
      >
        <form class="stack" onSubmit={onSubmit((_fields, form) => run(form))}>
          {typeof draft === 'string' ? (
            <Field label="Arguments, as JSON">
              <textarea
                class="mono"
                rows={8}
                spellcheck={false}
                value={draft}
                onInput={(event) => setDraft(event.currentTarget.value)}
              />
            </Field>
          ) : (
            fields.map((field, index) => (
              <Argument
                field={field}
                text={draft[index] ?? ''}
                onChange={(text) => setDraft((texts) => (texts as string[]).with(index, text))}
              />
            ))
          )}
          <Field label="Files" hint="They are placed in the skill's working folder.">
            <input type="file" name="files" multiple />
          </Field>
          <details>
            <summary>Context, secrets and options</summary>
            <div class="stack">
              <Field label="Context, as JSON">
                <textarea class="mono" name="context" rows={2} spellcheck={false} />
              </Field>
              <Field label="Secrets, as JSON" hint='Such as {"crm_token": "…"}'>
                <input class="mono" name="secrets" type="password" autocomplete="off" />
              </Field>
              <label class="row">
                <input type="checkbox" name="job" /> Run as a job, with live progress
              </label>
            </div>
          </details>
          <div class="row">
            <button class="primary" aria-busy={isBusy}>
              Run skill
            </button>
          </div>
        </form>
      </Card>
      <Card
        title="Result"
        actions={
          mayInspect &&
          callId && (
            <a href={href(result && 'status' in result ? 'jobs' : 'calls', callId)}>Timeline and logs</a>
          )
        }
      >
        <div class="stack" aria-live="polite">
          {isBusy && <div class="loading" role="status" aria-label="Running" />}
          {error && <ErrorNotice error={error} />}
          {result && 'status' in result && <StartedJob key={result.id} id={result.id} />}
          {result && 'success' in result && (
            <>
              <div class="row">
                <Status of="succeeded" /> <span class="muted">in {duration(result.execution_ms)}</span>
              </div>
              <Result {...result} />
            </>
          )}
          {!isBusy && !error && !result && (
            <Empty title="Nothing has run yet">Fill in the input and run the skill.</Empty>
          )}
        </div>
      </Card>
    </div>
  );
}

function StartedJob({ id }: { id: string }): VNode {
  return <JobProgress {...useJob(id)} />;
}

function Argument({
  field,
  text,
  onChange,
}: {
  field: FormField;
  text: string;
  onChange: (text: string) => void;
}): VNode {
  const { name, control, type, required, description, placeholder, choices } = field;
  const shared = {
    value: text,
    required,
    onInput: (event: Event) => onChange((event.currentTarget as HTMLInputElement).value),
  };
  const title = (
    <>
      {name} <span class="version">{required ? type : `${type}, optional`}</span>
    </>
  );
  return (
    <Field label={title} hint={description}>
      {choices ? (
        <select {...shared}>
          <option value="">{placeholder ?? 'Not set'}</option>
          {choices.map((choice) => (
            <option value={stringifyJson(choice)}>{textOf(choice)}</option>
          ))}
        </select>
      ) : control === 'number' ? (
        // A number input would round a long integer.
        <input {...shared} placeholder={placeholder} autocomplete="off" />
      ) : (
        <textarea
          {...shared}
          class={control === 'json' ? 'mono' : 'one-line'}
          rows={control === 'json' ? 3 : 1}
          spellcheck={false}
          placeholder={placeholder ?? (control === 'json' ? 'JSON' : undefined)}
        />
      )}
    </Field>
  );
}
