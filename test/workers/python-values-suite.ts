import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Skill } from '../../src/skill/skill.ts';
import { openHarness, type Harness } from './harness.ts';

const PRELUDE = `from __future__ import annotations
import collections, enum, fractions, io, ipaddress, re, sqlite3, types, typing, uuid
from dataclasses import InitVar, dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal, Optional
class Size(enum.Enum):
    SMALL = 1
@dataclass
class Place:
    city: str
    since: date | None = None
    near: list[Place] = field(default_factory=list)
@dataclass
class Cat:
    kind: Literal["cat"]
@dataclass
class Dog:
    kind: Literal["dog"]
class Point(typing.NamedTuple):
    x: float
    y: float = 0.0
class Stay(typing.TypedDict):
    day: date
T = typing.TypeVar("T")
@dataclass
class Page(typing.Generic[T]):
    first: T
    rest: list[T]
@dataclass
class Year:
    day: InitVar[date]
    number: int = 0
    def __post_init__(self, day):
        self.number = day.year
def row():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    return db.execute("select 1 as n").fetchone()
`;

const RESULTS: [string, unknown][] = [
  ['Decimal("98765432109876543.21")', '98765432109876543.21'],
  [
    '[Decimal("19.90"), Decimal("1E+20"), Decimal("1E-400"), Decimal("NaN")]',
    [19.9, 10n ** 20n, '1E-400', null],
  ],
  [
    '[timedelta(seconds=1.5), timedelta(0), -timedelta(days=2, minutes=1), timedelta(seconds=10)]',
    ['PT1.5S', 'PT0S', '-P2DT1M', 'PT10S'],
  ],
  ['{"at": [Point(1, 2)]}', { at: [{ x: 1, y: 2 }] }],
  ['[row(), types.SimpleNamespace(a=1), collections.Counter("aa")]', [{ n: 1 }, { a: 1 }, { a: 2 }]],
  [
    '[fractions.Fraction(1, 3), ipaddress.ip_network("192.0.2.0/24"), range(2)]',
    ['1/3', '192.0.2.0/24', [0, 1]],
  ],
  ['{Size.SMALL: time(9, 30), None: {1: 2}.values()}', { 1: '09:30:00', null: [2] }],
];

const UNSENDABLE: [string, string][] = [
  ['{"rows": [{"z": 1j}]}', 'rows[0].z: a value of type complex'],
  ['{"totals": {(1, 2): 3}}', 'totals: a key of type tuple'],
  ['{"kind": Size}', 'kind: the class Size'],
  ['{"csv": io.StringIO("a")}', 'csv: a value of type StringIO'],
  ['{"rows": [{1: "a", "1": "b"}]}', 'rows[0][1]: two keys'],
  ['{"counts": {None: 1, "null": 2}}', 'counts.null: two keys'],
  ['{"on": date.min, "counts": {True: 1, "true": 2}}', 'counts: two keys'],
];

/** A hint, the JSON argument, and the `repr` of what arrives. */
const ARGUMENTS: [string, unknown, string][] = [
  [
    'Place',
    { city: 'A', near: [{ city: 'B', since: '2030-01-31' }], extra: 1 },
    "Place(city='A', since=None, near=[Place(city='B', since=datetime.date(2030, 1, 31), near=[])])",
  ],
  ['list[Cat | Dog]', [{ kind: 'dog' }, { kind: 'cat' }], "[Dog(kind='dog'), Cat(kind='cat')]"],
  ['Optional[Place]', null, 'None'],
  ['list[int | date]', [1, '2030-01-31'], '[1, datetime.date(2030, 1, 31)]'],
  [
    'datetime',
    '2030-01-31T09:30:00.5Z',
    'datetime.datetime(2030, 1, 31, 9, 30, 0, 500000, tzinfo=datetime.timezone.utc)',
  ],
  [
    'tuple[timedelta, ...]',
    ['-PT1.5S', 60],
    '(datetime.timedelta(days=-1, seconds=86398, microseconds=500000), datetime.timedelta(seconds=60))',
  ],
  [
    'dict[int, Decimal]',
    { 1: 0.1, 2: '98765432109876543.21' },
    "{1: Decimal('0.1'), 2: Decimal('98765432109876543.21')}",
  ],
  ['tuple[float, Size, Path, bytes]', [2, 1, 'a', 'b'], "(2.0, <Size.SMALL: 1>, PosixPath('a'), b'b')"],
  ['set[uuid.UUID]', ['0'.repeat(32)], "{UUID('00000000-0000-0000-0000-000000000000')}"],
  ['Point', [1], 'Point(x=1.0, y=0.0)'],
  ['Stay', { day: '2030-01-31' }, "{'day': datetime.date(2030, 1, 31)}"],
  ['Page[Size]', { first: 1, rest: [1] }, 'Page(first=<Size.SMALL: 1>, rest=[<Size.SMALL: 1>])'],
  ['Year', { day: '2030-01-31' }, 'Year(number=2030)'],
  ['datetime | date', '2030-01-31', 'datetime.date(2030, 1, 31)'],
  ['typing.Mapping[str, int] | date', '2030-01-31', 'datetime.date(2030, 1, 31)'],
  ['collections.defaultdict[bool, list[int]]', { true: [1] }, "defaultdict(<class 'list'>, {True: [1]})"],
  [
    'tuple[re.Pattern[str], bytearray, complex]',
    ['a+', 'b', '1+2j'],
    "(re.compile('a+'), bytearray(b'b'), (1+2j))",
  ],
  [
    'tuple[int, int | date, int | float]',
    [1e21, -1.5e23, 1e21],
    `(${10n ** 21n}, -${15n * 10n ** 22n}, 1e+21)`,
  ],
  ['OnlyForTypeCheckers', { a: 1 }, "{'a': 1}"],
];

/** The standard library's values, with the Python that `env` finds. */
export function pythonValuesSuite(env?: NodeJS.ProcessEnv): void {
  let h: Harness;
  let evaluate: Skill;
  let typed: Skill;
  beforeAll(async () => {
    h = await openHarness({ env });
    evaluate = await h.skill(`${PRELUDE}def run(code):\n    return eval(code)`);
    const parameters = ARGUMENTS.map(([hint], index) => `a${index}: ${hint} = ...`).join(', ');
    typed = await h.skill(
      `${PRELUDE}def run(${parameters}):\n    return [repr(v) for v in list(locals().values()) if v is not ...]`,
    );
  });
  afterAll(() => h.close());

  test.each(RESULTS)('%s keeps its meaning', async (code, json) => {
    expect(await h.data(evaluate, { code })).toEqual(json);
  });

  test.each(UNSENDABLE)('%s fails, naming the field and the type', async (code, message) => {
    expect((await h.run(evaluate, { code })).failure.message).toContain(message);
  });

  test.each(ARGUMENTS.map((row, index) => [...row, index] as const))(
    'an argument arrives as %s',
    async (_hint, value, repr, index) => {
      expect(await h.data(typed, { [`a${index}`]: value })).toEqual([repr]);
    },
  );

  test('an argument that cannot be converted is INVALID_PARAMS', async () => {
    const { failure } = await h.run(typed, { a0: { city: 'A', near: [{ city: 'B', since: 'soon' }] } });
    expect(failure.body).toMatchObject({
      code: 'INVALID_PARAMS',
      message: expect.stringMatching(/^a0\.near\[0\]\.since: /),
    });
  });

  test('keys that would be merged fail, in an argument and in a call to another skill', async () => {
    const index = ARGUMENTS.findIndex(([hint]) => hint.startsWith('dict[int'));
    const { failure } = await h.run(typed, { [`a${index}`]: { 1: 1, '01': 2 } });
    expect(failure.body).toMatchObject({
      code: 'INVALID_PARAMS',
      message: expect.stringMatching('two of its keys'),
    });
    const caller = await h.skill('def run(ctx):\n    ctx.invoke("other", {"ids": {1: "a", "1": "b"}})');
    expect((await h.run(caller)).failure.message).toContain('input.ids[1]: two keys');
  });

  test('keys that would be merged fail in the JSON of a request', async () => {
    const skill = await h.skill(
      'def run(ctx):\n    ctx.fetch("http://a.test/", json={"ids": {1: "a", "1": "b"}})',
    );
    expect((await h.run(skill)).failure.message).toContain('ids: two keys');
  });

  test('a whole number with an exponent is an int where the hint says so', async () => {
    const skill = await h.skill('def run(a: int, b: list[int], c):\n    return repr([a, b, c])');
    expect(await h.data(skill, { a: 1e21, b: [1e23], c: 1e21 })).toBe(
      `[${10n ** 21n}, [${10n ** 23n}], 1e+21]`,
    );
  });

  test('an argument that run has no parameter for is left out', async () => {
    expect(await h.data(evaluate, { code: '1', extra: 2 })).toBe(1);
  });
}
