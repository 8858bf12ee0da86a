import { interleave, rateRow, type Row } from '../harness/rounds.ts';
import { splitSamples } from '../harness/samples.ts';
import { ADMIN, type Servers } from '../harness/servers.ts';
import { SPLIT, writeSkills } from '../harness/skills.ts';

export async function safeguards(servers: Servers): Promise<Row[]> {
  const root = writeSkills([SPLIT, { ...SPLIT, manifest: { version: '1.1.0' } }]);
  const { url } = await servers.skillhost(root, [], { SKILLHOST_API_KEY: 'bench-api' });
  const put = async (path: string, body: object): Promise<{ key: string }> => {
    const headers = { ...ADMIN, 'content-type': 'application/json' };
    const response = await fetch(url + path, { method: 'PUT', headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return (await response.json()) as { key: string };
  };
  await put('/v1/skills/split/release', { stable: '1.0.0', canary: { version: '1.1.0', percent: 10 } });
  const { key } = await put('/v1/agents/bench', { skills: { split: '1.0.0' } });
  const work = { samples: splitSamples(), connections: 32 };
  const { plain, pinned, canary, unconfined } = await interleave({
    pinned: { ...work, url, headers: { authorization: `Bearer ${key}` } },
    plain: { ...work, url: (await servers.skillhost(root)).url },
    unconfined: { ...work, url: (await servers.skillhost(root, ['--sandbox', 'off'])).url },
    canary: { ...work, url, headers: { authorization: 'Bearer bench-api' } },
  });
  return [
    rateRow('Confinement', plain, '`--sandbox off`', unconfined, 0.95),
    rateRow("An agent's key and pins", pinned, 'the plain case', plain, 0.9),
    rateRow('The API key and a 10% canary', canary, 'the plain case', plain, 0.9),
  ];
}
