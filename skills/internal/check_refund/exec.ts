import { SkillError } from 'skillhost';

/** Sample data: the totals of the made-up orders that query_order_status knows. */
const TOTALS = new Map([
  ['2026010100000000001', 89.5],
  ['2026010100000000002', 160],
  ['2026010100000000003', 420],
  ['2026010100000000004', 25],
]);

export function run({ order_id, amount }: { order_id: string; amount: number }): { order_total: number } {
  const total = TOTALS.get(order_id);
  if (total === undefined)
    throw new SkillError(`There is no order ${order_id}. Ask the customer to check the id.`);
  if (amount > total) throw new SkillError(`The order's total is ${total}, so ${amount} cannot be refunded.`);
  return { order_total: total };
}
