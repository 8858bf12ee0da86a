import { afterAll, beforeAll, expect, test } from 'vitest';
import { openHarness, type Harness } from './harness.ts';

let h: Harness;
beforeAll(async () => void (h = await openHarness({ maxWorkers: 1 })));
afterAll(() => h.close());

/** Answers each `ctx.model` request once the request that `after` names has arrived. */
function replies(after: Record<string, string> = {}) {
  const arrivals = new Map<string, { promise: Promise<void>; resolve: () => void }>();
  const arrivalOf = (text: string) => {
    let resolve = () => {};
    const promise = new Promise<void>((done) => (resolve = done));
    return arrivals.get(text) ?? arrivals.set(text, { promise, resolve }).get(text)!;
  };
  return async ({ messages }: any) => {
    arrivalOf(messages).resolve();
    await arrivalOf(after[messages] ?? messages).promise;
    return messages.toUpperCase();
  };
}

test('a handler that makes one request at a time needs no thread', async () => {
  const skill = await h.skill(`import _thread
def run(ctx):
    return [ctx.model("a"), ctx.model("b"), _thread._count()]`);
  expect(await h.data(skill, {}, { serve: replies() })).toEqual(['A', 'B', 0]);
});

test.each([
  ['before', { main: 'second' }],
  ['after', { main: 'first', first: 'last' }],
])("a thread gets its own replies %s the main thread's", async (_order, after) => {
  const skill = await h.skill(`import threading
def run(ctx):
    got = []
    thread = threading.Timer(0.05, lambda: got.extend([ctx.model("first"), ctx.model("second")]))
    thread.start()
    own = [ctx.model("main"), ctx.model("last")]
    thread.join()
    return own + got`);
  for (let call = 0; call < 2; call++)
    expect(await h.data(skill, {}, { serve: replies(after) })).toEqual(['MAIN', 'LAST', 'FIRST', 'SECOND']);
});

test('the late reply to a request that a signal interrupted reaches no other request', async () => {
  const skill = await h.skill(`import signal
def give_up(*_): raise TimeoutError
def run(ctx):
    signal.signal(signal.SIGALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        ctx.model("slow")
    except TimeoutError:
        return [ctx.model("next"), ctx.model("last")]`);
  expect(await h.data(skill, {}, { serve: replies({ slow: 'next' }) })).toEqual(['NEXT', 'LAST']);
});

test('a signal handler can make a request while the handler waits for a reply', async () => {
  const skill = await h.skill(`import signal
def run(ctx):
    got = []
    signal.signal(signal.SIGALRM, lambda *_: got.append(ctx.model("beat")))
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    return [ctx.model("slow"), *got]`);
  const options = { serve: replies({ slow: 'beat' }), timeoutMs: 10_000 };
  expect(await h.data(skill, {}, options)).toEqual(['SLOW', 'BEAT']);
});
