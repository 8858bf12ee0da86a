import type { Context } from 'skillhost';

interface Refund {
  order_id: string;
  amount: number;
}

// A real handler would send the key to its payment provider, so that a step that runs again pays only once.
export function run({ order_id, amount }: Refund, ctx: Context): Refund & { refund_id: string } {
  return { refund_id: `sample_${ctx.idempotencyKey}`, order_id, amount };
}
