import { readFileSync } from 'node:fs';
import { SkillError } from 'skillhost';

interface Order {
  status: string;
  carrier: string;
  service: string;
  distance_km: number;
  shipped_at: string | null;
}

const file = readFileSync(new URL('sample-orders.json', import.meta.url), 'utf8');
const { orders } = JSON.parse(file) as { orders: Record<string, Order> };

export function run({ order_id }: { order_id: string }): Order & { order_id: string } {
  const order = orders[order_id];
  if (!order) throw new SkillError(`There is no order ${order_id}. Ask the customer to check the id.`);
  return { order_id, ...order };
}
