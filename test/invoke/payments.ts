import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { listenOnLoopback } from '../support/loopback.ts';

export type Processor = Awaited<ReturnType<typeof startProcessor>>;

/**
 * A server that counts requests to `/NAME/REPLY,REPLY…`. The nth request gets the nth reply, and later ones the
 * last. A reply is a status, `drop` for a broken connection, or `hang`. `GET /NAME/wait` answers after a request.
 */
export async function startProcessor() {
  const replies = new Map<string, string[]>();
  const events = new EventEmitter().setMaxListeners(0);
  const reached = async (name: string) => void (replies.has(name) || (await once(events, name)));
  const server = createServer(async (request, response) => {
    const [, name, plan] = request.url!.split('/');
    if (plan === 'wait') return reached(name).then(() => response.end());
    const earlier = replies.get(name) ?? [];
    const reply = plan.split(',')[earlier.length] ?? plan.split(',').at(-1)!;
    replies.set(name, [...earlier, reply]);
    events.emit(name);
    if (reply === 'drop') request.socket.destroy();
    else if (reply !== 'hang') response.writeHead(Number(reply), { location: `/${name}-next/200` }).end();
  });
  const host = `127.0.0.1:${await listenOnLoopback(server)}`;
  return {
    host,
    reached,
    url: `http://${host}`,
    grant: `network: [{host: "${host}", methods: [GET, POST]}]`,
    /** The replies given so far under this name. */
    replies: (name: string) => replies.get(name) ?? [],
    close: () => server.close().closeAllConnections(),
  };
}

/**
 * A handler that follows its input: each action is `{post}`, `{get}`, `{invoke, input}` or `{fail}`. With `detach` it
 * does not wait for the action, and with `swallow` it ignores the action's failure.
 */
export const actorCode = (url: string) => `import { SkillError } from 'skillhost';
  async function act({ post, get, invoke, input, fail }, ctx) {
    if (invoke) return ctx.invoke(invoke, input);
    if (post ?? get) {
      const { status } = await ctx.fetch(new URL(post ?? get, '${url}'), { method: post ? 'POST' : 'GET' });
      if (status >= 500) throw new Error('upstream error');
      if (status >= 400) throw new SkillError('declined', 'DECLINED');
    }
    if (fail === 'bug') null.field;
    if (fail === 'crash') process.exit(1);
    if (fail) throw new SkillError('not now', 'BUSY', fail === 'retryable');
  }
  export async function run({ actions }, ctx) {
    for (const action of actions) {
      const done = act(action, ctx);
      if (action.detach) done.catch(() => {});
      else await (action.swallow ? done.catch(() => {}) : done);
    }
    return { done: true };
  }`;
