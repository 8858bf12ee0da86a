import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { api, ApiError, serviceUrl } from '../api.ts';
import { useAction } from '../hooks.ts';
import { href } from '../location.ts';
import type { Session } from '../session.ts';
import { Field, onSubmit } from '../ui/actions.tsx';
import { ErrorNotice } from '../ui/layout.tsx';

const REASONS = new Map([
  ['link_expired', 'This link has expired or was already used.'],
  ['not_allowed', "The service's policy gives your account no role."],
  ['oauth_failed', "Signing in with the identity provider failed. The service's log has the reason."],
]);
const BAD_KEY = 'The service did not accept this key.';

export function SignInPage({ session }: { session: Session }): VNode {
  const [reason] = useState(() =>
    REASONS.get(new URLSearchParams(location.search).get('sign_in_error') ?? ''),
  );
  useEffect(() => {
    document.title = 'Sign in · skillhost';
    history.replaceState(null, '', location.pathname + location.hash);
  }, []);
  const signIn = useAction(async (key: string) => {
    if (/[^ -~]/.test(key)) throw new Error(BAD_KEY);
    await api
      .post('/v1/session', { header: { authorization: `Bearer ${key}` } as never })
      .catch((error: Error) => {
        throw error instanceof ApiError && error.body.code === 'UNAUTHORIZED' ? new Error(BAD_KEY) : error;
      });
  });
  const error = signIn.error ?? (reason && new Error(reason));
  const oauthUrl = serviceUrl(
    `/auth/oauth?return_to=${encodeURIComponent(location.pathname + location.hash)}`,
  );
  return (
    <main class="centered">
      <form class="card stack sign-in" onSubmit={onSubmit((fields) => signIn.run(fields('key').trim()))}>
        <img src="icon.svg" alt="" />
        <h1>Sign in to skillhost</h1>
        {error && <ErrorNotice error={error} />}
        {session.oauth && (
          <a class="button primary" href={oauthUrl.href}>
            Continue with single sign-on
          </a>
        )}
        <Field label="Key">
          <input name="key" type="password" autocomplete="current-password" required autofocus />
        </Field>
        <button class={session.oauth ? undefined : 'primary'} aria-busy={signIn.isBusy}>
          Sign in
        </button>
        <p class="muted">
          On the server, <code>skillhost sign-in</code> prints a link that signs you in.
        </p>
        {session.caller && <a href={href('skills')}>Try the skills without signing in</a>}
      </form>
    </main>
  );
}
