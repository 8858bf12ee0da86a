import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { json } from '../format.ts';
import { useAction, useEvent } from '../hooks.ts';
import { setFilters } from '../location.ts';
import { Icon, type IconName } from './icons.tsx';
import { ErrorNotice } from './layout.tsx';

type Tone = 'primary' | 'danger' | 'quiet';

export function toast(message: string): void {
  dispatchEvent(new CustomEvent('toast', { detail: message }));
}

export function Toasts(): VNode {
  const [shown, setShown] = useState<{ message: string }>();
  useEvent(window, 'toast', (event) => setShown({ message: (event as CustomEvent<string>).detail }));
  useEffect(() => {
    const timer = setTimeout(() => setShown(undefined), 7000);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="toasts" role="status">
      {shown && <p>{shown.message}</p>}
    </div>
  );
}

interface ActionButtonProps {
  label: string;
  tone?: Tone;
  /** Replaces the label. */
  icon?: IconName;
  act: () => Promise<unknown>;
}

export function ActionButton({ label, tone, icon, act }: ActionButtonProps): VNode {
  const { run, isBusy } = useAction(() => act().catch((error: Error) => toast(error.message)));
  return (
    <button
      class={tone}
      aria-busy={isBusy}
      title={icon && label}
      aria-label={icon && label}
      onClick={() => run()}
    >
      {icon ? <Icon name={icon} /> : label}
    </button>
  );
}

/** A form's text fields by name. */
export type Fields = (name: string) => string;

/** An `onSubmit` handler that passes on the form's fields, with the name and value of the button that was used. */
export function onSubmit(handle: (fields: Fields, form: FormData) => void): (event: SubmitEvent) => void {
  return (event) => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement, event.submitter);
    handle((name) => (form.get(name) as string | null) ?? '', form);
  };
}

interface DialogProps<Result> {
  /** Of the button that opens the dialog, and of the one that confirms it. */
  label: string;
  confirmLabel?: string;
  title: string;
  tone?: Tone;
  act: (fields: Fields, form: FormData) => Promise<Result>;
  /** A message closes the dialog. An element replaces its form. */
  then: (result: Result) => string | VNode;
  children: ComponentChildren;
}

/** A button that asks for confirmation, or for a few fields, before it acts. */
export function DialogButton<Result>(props: DialogProps<Result>): VNode {
  // The dialog keeps the props that it was opened with, so it does what it says even if the page's data changes.
  const [opened, setOpened] = useState<DialogProps<Result>>();
  return (
    <>
      <button class={props.tone} onClick={() => setOpened(props)}>
        {props.label}
      </button>
      {opened && <Dialog {...opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}

function Dialog<Result>(props: DialogProps<Result> & { onClose: () => void }): VNode {
  const { label, confirmLabel = label, title, tone, act, then, children, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const { run, isBusy, result, error } = useAction(async ([fields, form]: [Fields, FormData]) => {
    const outcome = then(await act(fields, form));
    if (typeof outcome !== 'string') return outcome;
    toast(outcome);
    close();
  });
  return (
    // Closing during the request would lose its result, which may be a key that is shown once.
    <dialog
      ref={dialog}
      aria-labelledby={titleId}
      onClose={onClose}
      onCancel={(event) => isBusy && event.preventDefault()}
    >
      <form class="stack" onSubmit={onSubmit((...submitted) => run(submitted))}>
        <h2 id={titleId}>{title}</h2>
        {result ?? children}
        {error && <ErrorNotice error={error} />}
        <div class="row end">
          <button type="button" disabled={isBusy} onClick={close}>
            {result ? 'Done' : 'Close'}
          </button>
          {!result && (
            <button class={tone === 'danger' ? 'primary danger' : 'primary'} aria-busy={isBusy}>
              {confirmLabel}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

export function Field({
  label,
  hint,
  children,
}: {
  label: ComponentChildren;
  hint?: string;
  children: ComponentChildren;
}): VNode {
  return (
    <label class="field">
      <span>{label}</span>
      {children}
      {hint && <small>{hint}</small>}
    </label>
  );
}

/** A text box for one filter in the page's address. */
export function FilterBox({
  filter,
  label,
  value = '',
}: {
  filter: string;
  label: string;
  value?: string;
}): VNode {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  // The address lags behind what is being typed, so it is followed only when something else changed it.
  useLayoutEffect(() => {
    if (input.current && input.current !== document.activeElement) input.current.value = value;
  }, [value]);
  function onInput(): void {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => setFilters({ [filter]: input.current?.value.trim() }), 120);
  }
  return (
    <input
      ref={input}
      type="search"
      maxLength={200}
      aria-label={label}
      placeholder={label}
      onInput={onInput}
    />
  );
}

export function CopyButton({ text, name }: { text: string; name: string }): VNode | null {
  const [copied, setCopied] = useState<string>();
  // Browsers offer the clipboard only on HTTPS and loopback.
  if (!isSecureContext) return null;
  const copy = (): void =>
    void navigator.clipboard.writeText(text).then(
      () => setCopied(text),
      (error: Error) => toast(error.message),
    );
  return (
    <button
      type="button"
      class="copy"
      title={`Copy: ${name}`}
      onClick={copy}
      onBlur={() => setCopied(undefined)}
    >
      {copied === text ? 'Copied' : 'Copy'}
    </button>
  );
}

export function SaveCaseButton({ load }: { load: () => Promise<unknown> }): VNode {
  async function save(): Promise<void> {
    const url = URL.createObjectURL(new Blob([`${json([await load()], 2)}\n`], { type: 'application/json' }));
    Object.assign(document.createElement('a'), { href: url, download: 'cases.json' }).click();
    URL.revokeObjectURL(url);
    toast("Downloaded. Add the case to the skill's tests/cases.json.");
  }
  return <ActionButton label="Save as test case" act={save} />;
}
