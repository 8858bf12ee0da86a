import { timeCall } from '../harness/load.ts';
import { median, repeat, ROUNDS, type Row } from '../harness/rounds.ts';
import { sentence } from '../harness/samples.ts';
import type { Servers } from '../harness/servers.ts';
import { manySkills, writeSkills, type BenchSkill } from '../harness/skills.ts';

const MOST = 1.5;
const ORDER = '2026010100000000001';
const REQUEST = `Track my shipment ${ORDER}, which was sent express.`;
const TEXTS = {
  'a short request': REQUEST,
  '16,000 characters': `${REQUEST} ${Array.from({ length: 2000 }, sentence).join(' ')}`.slice(0, 16_000),
};

const TRACK: BenchSkill = {
  id: 'track',
  handler: 'echo.ts',
  manifest: {
    description: 'Tracks a shipment.',
    routing_keywords: ['shipment'],
    input_schema: {
      type: 'object',
      properties: {
        order_id: { type: 'string', pattern: '^[0-9]{19}$' },
        service: { enum: ['express', 'standard'] },
      },
      required: ['order_id', 'service'],
    },
  },
};

/** Dispatch also extracts the arguments, which the client of the two separate requests already has. */
export async function dispatch(servers: Servers): Promise<Row[]> {
  const input = { order_id: ORDER, service: 'express' };
  const ran = `"data":${JSON.stringify(input)}`;
  const rows: Row[] = [];
  for (const count of [10, 10_000]) {
    const { url } = await servers.skillhost(writeSkills([TRACK, ...manySkills(count - 1)]));
    const post = (path: string, body: object, answer: string): Promise<number> =>
      timeCall(url, { tag: 0, path, body: JSON.stringify(body), answer });
    for (const [name, text] of Object.entries(TEXTS)) {
      const togetherMs: number[] = [];
      const ratio = async (): Promise<number> => {
        const ms = await post('/v1/dispatch', { text }, ran);
        togetherMs.push(ms);
        const routeMs = await post('/v1/route', { query: text }, `"${TRACK.id}"`);
        return ms / (routeMs + (await post(`/v1/skills/${TRACK.id}/invoke`, { input }, ran)));
      };
      await repeat(100, ratio);
      togetherMs.length = 0;
      const times = median(await repeat(20 * ROUNDS, ratio));
      rows.push({
        work: `Dispatch, ${count.toLocaleString('en')} skills, ${name}`,
        measured: `${times.toFixed(2)}× the time of a route and an invoke (${median(togetherMs).toFixed(1)} ms)`,
        goal: `at most ${MOST}×`,
        met: times <= MOST,
      });
    }
    await servers.stop();
  }
  return rows;
}
