import { afterAll, beforeAll, expect, test } from 'vitest';
import { openHarness, type Harness } from '../workers/harness.ts';

let h: Harness;
// The system's Python, which has the distribution's pydantic and numpy.
beforeAll(async () => void (h = await openHarness({ env: { PATH: '/usr/bin:/bin' } })));
afterAll(() => h.close());

test('a pydantic model may be returned, alone or among numpy values', async () => {
  const skill = await h.skill(`import datetime, typing, numpy, pydantic
class Line(pydantic.BaseModel):
    order: int
    day: datetime.date
class Report(pydantic.BaseModel):
    lines: typing.List[Line]
    mean: float
def run(wrap):
    report = Report(lines=[Line(order=2026010100000000001, day="2026-01-02")], mean=float("nan"))
    return [report, numpy.array([1, numpy.nan]), numpy.int64(2), numpy.bool_(True)] if wrap else report`);
  const report = { lines: [{ order: 2026010100000000001n, day: '2026-01-02' }], mean: null };
  expect(await h.data(skill, { wrap: false })).toEqual(report);
  expect(await h.data(skill, { wrap: true })).toEqual([report, [1, null], 2, true]);
});
