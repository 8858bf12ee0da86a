import fc from 'fast-check';
import semver from 'semver';
import { beforeAll, describe, expect, test } from 'vitest';
import { Catalog } from '../../src/catalog/catalog.ts';
import {
  EMPTY_RELEASE_STATE,
  type ReleaseState,
  type VersionRecord,
} from '../../src/catalog/release-state.ts';
import { Failure } from '../../src/core/errors.ts';
import { SKILL_KINDS } from '../../src/kinds/kinds.ts';
import { loadSkill } from '../../src/skill/load.ts';
import type { Skill } from '../../src/skill/skill.ts';
import { codeSkill, tempFolder, writeFiles } from '../support/files.ts';

let template: Skill;

beforeAll(async () => {
  template = (
    await loadSkill(writeFiles(tempFolder(), codeSkill('x', 'export const run = () => 1', '', '.')), {
      kinds: SKILL_KINDS,
    })
  ).skill!;
});

const skill = (version: string, more: Partial<Skill> = {}): Skill => ({
  ...template,
  version,
  digest: version,
  ...more,
});

function catalogOf(
  skills: Skill[],
  broken: { id: string; version?: string }[] = [],
  state: Partial<ReleaseState> = {},
) {
  return new Catalog({ skills, broken, problems: [] }, { ...EMPTY_RELEASE_STATE, ...state });
}

function failureOf(resolve: () => unknown): Failure | undefined {
  try {
    resolve();
  } catch (thrown) {
    return Failure.from(thrown);
  }
}

const resolved = ({ view }: Catalog, ref: string) =>
  failureOf(() => view.resolve(ref))?.code ?? view.resolve(ref).version;

describe('for any set of versions, in any order', () => {
  const part = fc.constantFrom(0, 1, 2, 10);
  const version = fc
    .tuple(part, part, part, fc.constantFrom('', '', '', '-rc.1'))
    .map(([a, b, c, tag]) => `${a}.${b}.${c}${tag}`);
  const range = fc.oneof(
    fc.tuple(fc.constantFrom('^', '~', '>=', '<', '='), version).map((parts) => parts.join('')),
    fc.tuple(version, version).map(([a, b]) => `>${a} || ${b}`),
    part.map(String),
    fc.constant('*'),
  );
  const kind = fc.constantFrom('folder', 'broken', 'released', 'unreleased' as const);
  const versions = fc.uniqueArray(fc.record({ version, kind }), {
    selector: (one) => one.version,
    minLength: 1,
  });

  test('a reference resolves as in npm, skips unreleased versions, and never falls back from a broken one', () => {
    const property = fc.property(versions, range, fc.option(fc.nat()), (all, wanted, pick) => {
      const of = (...kinds: string[]) =>
        all.filter((one) => kinds.includes(one.kind)).map((one) => one.version);
      const offered = of('folder', 'broken', 'released');
      const stable = pick === null ? undefined : offered[pick % offered.length];
      const records = of('released', 'unreleased').map((number): VersionRecord => ({
        ...{ id: 'x', version: number, digest: number, origin: 'published', status: 'active', reason: null },
        standing: offered.includes(number) ? 'released' : 'unreleased',
      }));
      const catalog = catalogOf(
        of('folder').map((number) => skill(number)),
        of('broken').map((number) => ({ id: 'x', version: number })),
        {
          versions: records,
          stored: (named) => skill(named.version),
          releases: new Map(stable ? [['x', { stable }]] : []),
        },
      );
      const expectedFor = (best: string | null) =>
        best === null ? 'SKILL_NOT_FOUND' : of('broken').includes(best) ? 'UNAVAILABLE' : best;

      expect(resolved(catalog, `x@${wanted}`)).toBe(expectedFor(semver.maxSatisfying(offered, wanted)));
      expect(resolved(catalog, 'x')).toBe(expectedFor(stable ?? semver.maxSatisfying(offered, '*')));
      for (const one of all) expect(resolved(catalog, `x@${one.version}`)).toBe(expectedFor(one.version));
    });
    fc.assert(property, { seed: 7, numRuns: 300 });
  });
});

test('a broken version with an unknown number blocks every reference that could match it', () => {
  const catalog = catalogOf([skill('1.0.0')], [{ id: 'x' }]);
  expect(['x', 'x@1', 'x@2.0.0', 'x@1.0.0'].map((ref) => resolved(catalog, ref))).toEqual([
    'UNAVAILABLE',
    'UNAVAILABLE',
    'UNAVAILABLE',
    '1.0.0',
  ]);
});

test('"not found" suggests only skills that the caller may see', () => {
  const { view } = catalogOf([
    skill('1.0.0', { id: 'order_status' }),
    skill('1.0.0', { id: 'order_statusx', internal: true }),
  ]);
  const message = (ref: string) => failureOf(() => view.resolve(ref))?.message;
  expect(message('Order-status')).toBe('There is no skill named "Order-status". Did you mean order_status?');
  expect(message('order_statusx@2')).toBe(
    'There is no skill named "order_statusx". Did you mean order_status?',
  );
  expect(message('order_status@^2')).toBe(
    'No released version of order_status matches "^2". Versions: 1.0.0.',
  );
  expect(message('order_status@new')).toContain('neither a version nor a range');
  expect(message(`order_status@${'1 '.repeat(1000)}`)).toContain('neither a version nor a range');
  expect(message('__proto__')).toContain('no skill named');
  expect(view.resolveDependency('order_statusx').internal).toBe(true);
});
