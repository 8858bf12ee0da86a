// A bare proxy for the API whose URL is the first argument.
import { Agent } from 'undici';
import { serve } from './serve.ts';

const [origin] = process.argv.slice(2);
const agent = new Agent();

await serve(async ({ input }) => {
  const { tag, ms } = input as { tag: number; ms: number };
  const { body } = await agent.request({ origin, path: `/${tag}/${ms}`, method: 'GET' });
  return body.json();
});
