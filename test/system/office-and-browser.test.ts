import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { LANDLOCK_ABI } from '../../src/sandbox/confine/kernel/syscalls.ts';
import { kernelAbi } from '../confinement/support.ts';
import { startService, type TestService } from '../support/service.ts';

const SKILL_MD = '# Documents\n\nConverts documents.';
const RECALCULATE = `import subprocess
open("sums.csv", "w").write("3,4,=A1*B1\\n")
for step in (["xlsx", "sums.csv"], ["csv", "--outdir", "out", "sums.xlsx"]):
    subprocess.run(["soffice", "--headless", "--convert-to", *step], check=True, stdout=subprocess.DEVNULL)
print(open("out/sums.csv").read().strip())`;
const TO_PDF = 'soffice --headless --convert-to pdf letter.txt > /dev/null && pdftotext letter.pdf -';
const RENDER = `chromium --headless --no-sandbox --disable-dev-shm-usage --screenshot=page.png --dump-dom page.html`;

const abi = await kernelAbi();

describe.skipIf(!inject('canConfine'))('in the sandbox', () => {
  let s: TestService;
  const run = async (id: string, script: string, files = {}) =>
    (await s.request('POST', `/v1/skills/${id}/invoke`, { input: { script }, files })).body;
  beforeAll(async () => {
    const skills = {
      'office/SKILL.md': SKILL_MD,
      'office/recalculate.py': RECALCULATE,
      'office/pdf.sh': TO_PDF,
      'pages/SKILL.md': SKILL_MD,
      'pages/skill.yaml': 'permissions: {browser: true}',
      'pages/render.sh': RENDER,
    };
    s = await startService({ skills });
  });
  afterAll(() => s.close());

  test('LibreOffice calculates formulas, with no grant', async () => {
    const { data, error } = await run('office', 'recalculate.py');
    expect(error ?? data).toMatchObject({ exit_code: 0, stdout: '3,4,12\n' });
  });

  test('LibreOffice makes a PDF, and its profile is not among the output files', async () => {
    const { data, error, files } = await run('office', 'pdf.sh', { 'letter.txt': 'Dear reader' });
    expect(error ?? data).toMatchObject({ exit_code: 0, stdout: expect.stringContaining('Dear reader') });
    expect(files.map(({ path }: any) => path)).toEqual(['letter.pdf']);
  });

  test.skipIf(abi < LANDLOCK_ABI.resolveUnix)(
    'Chromium runs a page and takes a screenshot, with browser: true',
    async () => {
      const page = '<body><script>document.body.append("answer " + 6 * 7)</script>';
      const { data, error, files } = await run('pages', 'render.sh', { 'page.html': page });
      expect(error ?? data).toEqual({
        exit_code: 0,
        stdout: expect.stringContaining('answer 42'),
        stderr: expect.any(String),
      });
      expect(files.map(({ path }: any) => path)).toEqual(['page.png']);
    },
  );
});
