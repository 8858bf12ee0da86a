import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { TestService } from '../support/service.ts';
import { cannotConfine, SKILLS, startWithWorkspaces } from '../workspaces/support.ts';

/** Debian's openpyxl and python-docx are installed for this one. */
const PYTHON = '/usr/bin/python3';

const DOCUMENT_SKILLS = {
  'sheets/SKILL.md': `---
name: sheets
description: Creates and edits Excel workbooks.
---
Build the workbook with openpyxl, and use formulas for every derived value. Then run
\`python scripts/calculate.py FILE\`, which stores their results and reports the cells with errors.
`,
  'sheets/scripts/calculate.py': `import json, shutil, subprocess, sys, tempfile
import openpyxl

file = sys.argv[1]
with tempfile.TemporaryDirectory() as folder:
    subprocess.run(["soffice", "--headless", "--convert-to", "xlsx", "--outdir", folder, file], check=True, capture_output=True)
    shutil.move(f"{folder}/{file}", file)
cells = [cell for sheet in openpyxl.load_workbook(file, data_only=True) for row in sheet for cell in row]
print(json.dumps({"errors": [cell.coordinate for cell in cells if cell.data_type == "e"]}))
`,
  'letters/SKILL.md': `---
name: letters
description: Edits Word documents and turns them into PDF.
---
Unpack with \`python scripts/archive.py unpack FILE DIR\`, edit DIR/word/document.xml, and pack it again with
\`python scripts/archive.py pack FILE DIR\`. To check the layout, convert it with soffice and look at pdftoppm's pages.
`,
  'letters/scripts/archive.py': `import os, shutil, sys

action, file, folder = sys.argv[1:]
if action == "unpack":
    shutil.unpack_archive(file, folder, "zip")
else:
    os.replace(shutil.make_archive(file, "zip", folder), file)
`,
};

describe.skipIf(cannotConfine)('a model that has only the listed tools', { timeout: 180_000 }, () => {
  let s: TestService;
  let listed: string[];
  beforeAll(async () => {
    s = await startWithWorkspaces({
      skills: { ...SKILLS, ...DOCUMENT_SKILLS },
      env: { SKILLHOST_PYTHON: PYTHON },
    });
    listed = (await s.request('GET', '/v1/tools?format=anthropic')).body.tools.map(({ name }: any) => name);
  });
  afterAll(() => s.close());

  async function use(name: string, input: object) {
    expect(listed).toContain(name);
    const calls = [{ type: 'tool_use', id: 'a', name, input }];
    const [{ content, is_error }] = (
      await s.request('POST', '/v1/tool-calls', { format: 'anthropic', calls })
    ).body.messages[0].content;
    expect(is_error, content).toBeUndefined();
    const result = typeof content === 'string' ? JSON.parse(content) : content;
    expect(result.exit_code ?? 0, result.stderr).toBe(0);
    return result;
  }

  /** Reads a skill's instructions, and returns the folder that they give for its files. */
  const folderOf = async (skill: string) => /\$SKILLS_DIR\/\S+/.exec((await use(skill, {})).instructions)![0];

  test('makes a spreadsheet with formulas and recalculates it', async () => {
    const folder = await folderOf('sheets');
    const code = `import openpyxl
book = openpyxl.Workbook()
for row in [[3, 4, "=A1*B1"], [5, 6, "=A2*B2"], ["=1/0", None, "=SUM(C1:C2)"]]:
    book.active.append(row)
book.save("sales.xlsx")`;
    const { workspace } = await use('run_code', { language: 'python', code, skills: ['sheets'] });
    const run = (language: string, code: string) => use('run_code', { workspace, language, code });
    expect(await run('bash', `python ${folder}scripts/calculate.py sales.xlsx`)).toMatchObject({
      stdout: '{"errors": ["A3"]}\n',
      files: [{ path: 'sales.xlsx' }],
    });
    const both =
      'print(*(openpyxl.load_workbook("sales.xlsx", data_only=only).active["C3"].value for only in (False, True)))';
    expect((await run('python', both)).stdout).toBe('=SUM(C1:C2) 42\n');
  });

  test('edits an uploaded docx, converts it to PDF and views a page', async () => {
    const make =
      'import docx, sys; d = docx.Document(); d.add_paragraph("Payment is due in 30 days."); d.save(sys.stdout.buffer)';
    const workspace = (await s.request('POST', '/v1/workspaces', {})).body.id;
    await s.request(
      'PUT',
      `/v1/workspaces/${workspace}/files/terms.docx`,
      execFileSync(PYTHON, ['-c', make]),
    );

    const archive = `python ${await folderOf('letters')}scripts/archive.py`;
    const bash = (code: string) =>
      use('run_code', { workspace, language: 'bash', code, skills: ['letters'] });
    await bash(`${archive} unpack terms.docx parts`);
    const path = 'parts/word/document.xml';
    expect((await use('view_file', { workspace, path })).content).toContain('30 days');
    await use('edit_file', { workspace, path, old_string: '30 days', new_string: '14 days' });
    const { files } = await bash(
      `${archive} pack terms.docx parts && soffice --headless --convert-to pdf terms.docx && pdftoppm -png -r 50 terms.pdf page`,
    );

    const pdf = await fetch(s.url + files.find(({ path }: any) => path === 'terms.pdf').url);
    const text = execFileSync('pdftotext', ['-', '-'], { input: Buffer.from(await pdf.arrayBuffer()) });
    expect(String(text)).toContain('Payment is due in 14 days.');
    const [, { source }] = await use('view_file', { workspace, path: 'page-1.png' });
    // A letter page is 8.5 inches wide.
    expect([source.media_type, Buffer.from(source.data, 'base64').readUInt32BE(16)]).toEqual([
      'image/png',
      425,
    ]);
  });

  test('makes a pptx and converts it to PDF', async () => {
    const namespace = (name: string) => `xmlns:${name}="urn:oasis:names:tc:opendocument:xmlns:${name}:1.0"`;
    const slides = `<?xml version="1.0"?>
<office:document ${['office', 'drawing', 'text'].map(namespace).join(' ')}
  xmlns:svg="urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0"
  office:mimetype="application/vnd.oasis.opendocument.presentation">
<office:body><office:presentation><drawing:page><drawing:frame svg:width="20cm" svg:height="3cm">
<drawing:text-box><text:p>Sales rose by a third.</text:p></drawing:text-box>
</drawing:frame></drawing:page></office:presentation></office:body></office:document>`;
    const workspace = (await s.request('POST', '/v1/workspaces', {})).body.id;
    await s.request('PUT', `/v1/workspaces/${workspace}/files/deck.fodp`, Buffer.from(slides));
    const code = `soffice --headless --convert-to pptx deck.fodp && soffice --headless --convert-to pdf deck.pptx &&
pdftotext deck.pdf -`;
    const { stdout } = await use('run_code', { workspace, language: 'bash', code });
    expect(stdout).toContain('Sales rose by a third.');
  });

  test('totals 200 skill calls in one run', async () => {
    const code =
      'from skillhost import skills\nprint(sum(skills.add(a=100 + n, b=n)["sum"] for n in range(200)))';
    expect(await use('run_code', { language: 'python', code })).toMatchObject({
      stdout: '59800\n',
      skill_calls: { total: 200, failed: 0 },
    });
  });
});
