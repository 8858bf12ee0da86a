import { render } from 'preact';
import { App } from './app.tsx';
import { followTheme } from './theme.ts';

// The JSON codec needs this function, which browsers leave out on plain HTTP.
if (!isSecureContext)
  crypto.randomUUID = () =>
    crypto.getRandomValues(new Uint32Array(5)).join('-') as ReturnType<Crypto['randomUUID']>;

// A quick request ends between the two clicks of a double click, and a dialog opens between them.
// So the second click reaches no button at all, and nor does a held Enter key.
addEventListener(
  'click',
  (event) => event.detail > 1 && (event.target as Element).closest('button') && swallow(event),
  true,
);
addEventListener(
  'keydown',
  (event) =>
    event.repeat && event.key === 'Enter' && !(event.target instanceof HTMLTextAreaElement) && swallow(event),
  true,
);

function swallow(event: Event): void {
  event.preventDefault();
  event.stopPropagation();
}

followTheme();
document.body.replaceChildren();
render(<App />, document.body);
