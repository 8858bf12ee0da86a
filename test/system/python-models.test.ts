import { resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringifyJson } from '../../src/core/json.ts';
import { codeSkill } from '../support/files.ts';
import { startService, type TestService } from '../support/service.ts';
import { pythonValuesSuite } from '../workers/python-values-suite.ts';

const pathWith = (tool: string) => `${resolve('.tools', tool, 'bin')}:/usr/bin:/bin`;

describe('Python 3.9', () => pythonValuesSuite({ PATH: pathWith('python39') }));

const PRELUDE = `import dataclasses, enum, ipaddress, pathlib, uuid
from datetime import *
from decimal import Decimal
from typing import *
import numpy as np, pandas as pd, pydantic
from pydantic import BaseModel, Field
class Size(str, enum.Enum):
    SMALL = "small"
class Cat(BaseModel):
    kind: Literal["cat"]
class Dog(BaseModel):
    kind: Literal["dog"]
    order_id: int = Field(alias="orderId")
class Tree(BaseModel):
    children: List["Tree"] = []
@dataclasses.dataclass
class Visit:
    day: date
`;

const RESULTS: [string, unknown][] = [
  ['pd.Series({"2026-01": 410, "2026-03": 440})', { '2026-01': 410, '2026-03': 440 }],
  ['pd.DataFrame({"n": [1], "c": pd.Categorical(["a"])}).dtypes', { n: 'int64', c: 'category' }],
  ['pd.Series([1.5, None])', [1.5, null]],
  ['pd.Series([1, 1, 0]).value_counts()', { 1: 2, 0: 1 }],
  [
    'pd.Series([1, 2], index=["a", "a"])',
    [
      { index: 'a', value: 1 },
      { index: 'a', value: 2 },
    ],
  ],
  ['pd.Series([1], index=pd.period_range("2026-01", periods=1, freq="M"))', { '2026-01': 1 }],
  ['pd.Series(pd.to_datetime(["2026-01-02", None]))', ['2026-01-02T00:00:00', null]],
  [
    'pd.DataFrame({"n": [2026010100000000001], "x": [0.5], "y": [pd.NA]})',
    [{ n: 2026010100000000001n, x: 0.5, y: null }],
  ],
  [
    'pd.DataFrame({"a": ["x"], "b": ["y"], "n": [1]}).groupby(["a", "b"])["n"].sum()',
    [{ a: 'x', b: 'y', n: 1 }],
  ],
  [
    'pd.DataFrame({"a": ["x"], "n": [1]}).groupby("a").agg({"n": ["min", "max"]})',
    [{ a: 'x', 'n.min': 1, 'n.max': 1 }],
  ],
  [
    '[pd.Timedelta(-1, "ns"), pd.Timedelta("1 day"), pd.Index(["a"]), pd.Categorical(["b"]), pd.Interval(0, 1)]',
    ['-PT0.000000001S', 'P1D', ['a'], ['b'], '(0, 1]'],
  ],
  ['np.array(["2026-01-02T03:04:10", "NaT"], "datetime64[ns]")', ['2026-01-02T03:04:10', null]],
  [
    '[np.timedelta64(1500000000, "ns"), np.timedelta64(2, "M"), np.timedelta64(2, "h"), np.datetime64("2026-01-02")]',
    ['PT1.5S', 'P2M', 'PT2H', '2026-01-02'],
  ],
  ['np.array([(1, 0.5)], dtype=[("n", int), ("x", float)])', [{ n: 1, x: 0.5 }]],
  [
    '[np.array([[1, np.nan]]), np.int64(2), np.bool_(True), np.longdouble(0.5), {np.int64(1): np.str_("a")}]',
    [[[1, null]], 2, true, 0.5, { 1: 'a' }],
  ],
  [
    '[Dog(kind="dog", orderId=1), pydantic.create_model("M", x=(Any, ...))(x=np.int64(1))]',
    [{ kind: 'dog', orderId: 1 }, { x: 1 }],
  ],
];

/** A field's type, and a value. */
const FIELDS = [
  ['Dog', 'Dog(kind="dog", orderId=2026010100000000001)'],
  ['Annotated[Union[Cat, Dog], Field(discriminator="kind")]', 'Cat(kind="cat")'],
  ['Tree', 'Tree(children=[Tree()])'],
  ['Visit', 'Visit(date(2030, 1, 31))'],
  ['datetime', 'datetime(2030, 1, 31, 9, 30, 0, 5, timezone.utc)'],
  ['time', 'time(9, 30)'],
  ['List[timedelta]', '[timedelta(seconds=1.5), timedelta(days=400), timedelta(seconds=-1), timedelta(0)]'],
  ['Decimal', 'Decimal("19.99")'],
  ['uuid.UUID', 'uuid.UUID(int=1)'],
  ['pydantic.AnyUrl', '"https://example.com/é?q=a|b"'],
  ['ipaddress.IPv6Address', '"2001:db8::1"'],
  ['ipaddress.IPv4Network', '"192.0.2.0/24"'],
  ['pathlib.Path', '"a/b"'],
  ['bytes', '"é".encode()'],
  ['Set[Size]', '{Size.SMALL}'],
  ['Tuple[int, str]', '(1, "a")'],
  ['Dict[int, date]', '{1: date(2030, 1, 31)}'],
  ['pydantic.confloat(gt=0, multiple_of=0.25)', '1.75'],
];
const PYDANTIC_1_FIELDS = [['pydantic.constr(regex=r"\\A(?P<n>\\d+)\\Z")', '"12"']];
const PYDANTIC_2_FIELDS = [
  ['Annotated[str, Field(pattern=r"^[[:alpha:]]\\p{Han}\\z")]', '"a名"'],
  ['Decimal', 'Decimal("98765432109876543.21")'],
  ['Optional[Cat]', 'None'],
  ['pydantic.RootModel[List[date]]', '[date(2030, 1, 31)]'],
  ['Annotated[date, pydantic.Strict()]', 'date(2030, 1, 31)'],
  ['pydantic.JsonValue', '{"a": [None]}'],
];

describe.each([
  // The distribution's packages.
  { name: "the system's pydantic", PATH: '/usr/bin:/bin' },
  { name: 'pydantic 2', PATH: pathWith('pydantic2') },
])('$name, with its pandas and numpy', ({ PATH }) => {
  let service: TestService;
  const evaluate = async (code: string) => {
    const { data, error } = await service.invoke('evaluate', { code });
    return error ?? data;
  };
  beforeAll(async () => {
    const code = `${PRELUDE}def run(code):\n    *statements, last = code.split("\\n")\n    exec("\\n".join(statements), globals())\n    return eval(last)`;
    service = await startService({ env: { PATH }, skills: codeSkill('evaluate', code, 'timeout: 60s') });
  });
  afterAll(() => service.close());

  test.each(RESULTS)('%s keeps its meaning', async (code, json) => {
    expect(await evaluate(code)).toEqual(json);
  });

  test('arguments arrive as arrays and frames, and a model that rejects one gives INVALID_PARAMS', async () => {
    const handler =
      'def run(a: np.ndarray, rows: pd.DataFrame, dog: Optional[Dog] = None):\n    return a * rows["n"].sum()';
    await service.write(codeSkill('typed', PRELUDE + handler, 'timeout: 60s'));
    const input = { a: [1, 2], rows: [{ n: 1 }, { n: 2 }] };
    expect((await service.invoke('typed', input)).data).toEqual([3, 6]);
    expect((await service.invoke('typed', { ...input, dog: { kind: 'dog' } })).error).toMatchObject({
      code: 'INVALID_PARAMS',
      message: expect.stringMatching(/^dog: .*orderId field required/i),
    });
  });

  test('an argument keeps its time zone and its item type, and a union finds the model with its keys', async () => {
    const handler = `from numpy.typing import NDArray
class Blank(BaseModel):
    note: str = ""
def run(at: pd.Timestamp, small: NDArray[np.int8], pet: Union[Blank, Dog]):
    return [at, small.dtype, type(pet).__name__]`;
    await service.write(codeSkill('exact', PRELUDE + handler, 'timeout: 60s'));
    const input = { at: '2030-01-31T09:30:00+02:00', small: [1], pet: { kind: 'dog', orderId: 1 } };
    expect((await service.invoke('exact', input)).data).toEqual([input.at, 'int8', 'Dog']);
    for (const small of [[1.5], [300]])
      expect((await service.invoke('exact', { ...input, small })).error.code).toBe('INVALID_PARAMS');
  });

  test('the schemas that pydantic writes load, and a model makes the round trip', async () => {
    const isV1 = await evaluate('pydantic.VERSION < "2"');
    const fields = [...FIELDS, ...(isV1 ? PYDANTIC_1_FIELDS : PYDANTIC_2_FIELDS)];
    const models = `class All(BaseModel):
${fields.map(([type], index) => `    f${index}: ${type}`).join('\n')}
SAMPLE = All(${fields.map(([, value], index) => `f${index}=${value}`).join(', ')})
class Input(BaseModel):
    sent: All
    dog: Dog = Dog(kind="dog", orderId=7)
class Output(BaseModel):
    sent: All
    local_time: datetime = Field(alias="localTime")
    checks: List[bool]
`;
    const schemas = isV1
      ? 'Input.schema(), Output.schema()'
      : 'Input.model_json_schema(), Output.model_json_schema(mode="serialization")';
    const written = await evaluate(`${models}[SAMPLE, ${schemas}]`);
    expect(written).toHaveLength(3);
    const [sent, input, output] = written;
    // pydantic 1 writes a model that is a default without its aliases.
    if (isV1) input.properties.dog.default = { kind: 'dog', orderId: 7 };
    const handler = `def run(sent: All, dog: Dog, tags: List[str] = Field(default_factory=list)):
    return Output(sent=sent, localTime=datetime(2030, 1, 31), checks=[sent == SAMPLE, dog.order_id == 7, tags == []])`;
    const manifest = `timeout: 60s\ninput_schema: ${stringifyJson(input)}\noutput_schema: ${stringifyJson(output)}`;
    await service.write(codeSkill('round_trip', PRELUDE + models + handler, manifest));
    const { data, error, repairs } = await service.invoke('round_trip', { sent });
    expect({ data, error, repairs }).toEqual({
      data: { sent, localTime: '2030-01-31T00:00:00', checks: [true, true, true] },
    });
  });
});
