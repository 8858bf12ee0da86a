import type { Files } from '../support/files.ts';

const skillMd = (name: string, more = '') =>
  `---\nname: ${name}\ndescription: The ${name} skill.\n${more}---\n# Steps\n\nDo it.\n`;

/** A checkout with the irregularities found in public collections. No file is executable. */
export const COLLECTION: Files = {
  'package.json': '{"type": "module"}',
  '.github/workflows/ci.yml': 'on: push',
  'extra/SKILL.md': skillMd(
    'extra',
    'version: 1.10\nargument-hint: [file] or --all\ntags: [a, b]\nhooks: {x: [1]}\n',
  ),
  'folder-name/SKILL.md': skillMd('Other-Name'),
  'spaced/SKILL.md': skillMd('Brand Guide'),
  '写作/SKILL.md': skillMd('写作助手'),
  '.agents/skills/team/deep/hidden/SKILL.md': skillMd('hidden'),
  'windows/SKILL.md': `\uFEFF${skillMd('windows').replace('The', 'Use when: the').replaceAll('\n', '\r\n')}`,
  'latin/SKILL.md': Buffer.from(`${skillMd('latin')}caf\xe9`, 'latin1'),
  'bare/skill.md': '# Bare\n\nHas no front matter.\n\nMore.',
  'not-yaml/SKILL.md': '---\nname: not-yaml\ndescription: "Says "hello" back"\ntools: [a\n---\nBody',
  'outer/SKILL.md': skillMd('outer'),
  'outer/inner/SKILL.md': skillMd('inner'),
  'outer/workflow.yaml': 'jobs: {}',
  'outer/assets/workflow.json': '{"nodes": []}',
  'outer/validator.py': 'raise SystemExit("not a validator")',
  'outer/config.json': '{ not json',
  'outer/ok.sh': 'echo ok',

  'kit/SKILL.md': `${skillMd('kit')}${'A long line of guidance.\n'.repeat(1500)}`,
  'kit/.env': 'echo TOKEN=hush',
  'kit/config.json': '{}',
  'kit/package.json': '{"type": "module"}',
  'kit/references/说明 1.md': 'Näheres',
  'kit/assets/page.html': '<script>alert(1)</script>',
  'kit/assets/logo.bin': Buffer.from([0xff, 0, 0xfe]),
  'kit/core/words.py': 'ROOT = "root"',
  'kit/scripts/sibling.py': 'NEAR = "sibling"',
  'kit/scripts/imports.py': 'from core.words import ROOT\nfrom sibling import NEAR\nprint(NEAR, ROOT)',
  'kit/scripts/relative.py':
    'import sys\nfrom .sibling import NEAR\nif __name__ == "__main__": print(NEAR, *sys.argv[1:])',
  'kit/scripts/echo.py': 'import json, sys\nprint(json.dumps([sys.argv[1:], open("/dev/stdin").read()]))',
  'kit/scripts/lib.js': 'module.exports = "commonjs";',
  'kit/scripts/common.js': 'console.log(require("./lib"));',
  'kit/scripts/module.js': 'import { sep } from "node:path";\nconsole.log("module", sep);',
  'kit/scripts/guarded.ts': 'import "./unused.mjs";\nif (import.meta.main) console.log("guarded");',
  'kit/scripts/unused.mjs': 'if (import.meta.main) console.log("imported");',
  'kit/scripts/helper.ts': 'export enum Kind { Typed = "typed" }',
  'kit/scripts/typed.ts':
    'import { Kind } from "./helper";\nconst kind: Kind = Kind.Typed;\nconsole.log(kind);',
  'kit/scripts/sum.sh': `printf '1 2\\n' | awk '{print $1 + $2}'`,
  'kit/scripts/calls.sh': '#!/bin/bash -e\n"${BASH_SOURCE%/*}/sum.sh"\nnode "$SKILL_DIR/scripts/common.js"',
  'kit/scripts/windows.sh': '\uFEFF#!/bin/bash\r\nif true; then\r\n  echo "$1"\r\nfi\r\n',
  'kit/bin/py': '#!/usr/bin/env -S uv run --script\nprint("python")',
  'kit/bin/js': '#!/opt/theirs/bin/node\nconsole.log("node")',
  'kit/bin/sh': '#!/bin/sh\necho shell',
  'kit/bin/rare': '#!/usr/bin/env no-such-interpreter',
  'kit/scripts/check.sh': 'echo one >&2; echo finding > /dev/stdout; echo two > /dev/stderr; exit 1',
  'kit/scripts/bytes.py': 'import sys\nsys.stdout.buffer.write("字".encode() * 100_000 + b"\\xff")',
  'kit/scripts/raise.py': 'import no_such_package',
  'kit/scripts/killed.sh': 'kill -9 $$',
  'kit/scripts/daemon.sh': 'sleep 600 &\necho started',
  'kit/scripts/flood.sh': 'yes',
  'kit/scripts/peek.sh': 'cat "$1"; echo changed >> "$0"',
  'kit/scripts/unpack.sh':
    'mkdir -p doc/_rels; tr a-z A-Z < in.txt > doc/body.txt; echo rel > doc/_rels/.rels',
  'kit/scripts/edit.py': 'open("doc/body.txt", "a").write("!")',
  'kit/scripts/pack.sh': 'cat doc/_rels/.rels doc/body.txt | tee out.txt',

  'granted/SKILL.md': skillMd('granted'),
  'granted/skill.yaml':
    'version: 2\npermissions: {env: [GRANTED_KEY]}\noutput_schema: {required: [exit_code]}',
  'granted/key.sh': 'echo "${#GRANTED_KEY}"; echo "bad key $GRANTED_KEY" >&2',
  'slow/SKILL.md': skillMd('slow'),
  'slow/skill.yaml': 'timeout: 300ms',
  'slow/wait.sh': 'sleep 600',
  'coded/SKILL.md': skillMd('coded'),
  'coded/exec.js': 'export const run = () => "handled";',
};
