id: issue_refund
version: 1.0.0
internal: true
description: >-
  Stands in for a payment provider: it returns a receipt, and moves no money. Use it after checking the refund.
  Not for real payments.
routing_keywords: [payout]
idempotent: true
approval:
  when: { value: '{{request.amount}}', greater_than: 100 }
input_schema:
  type: object
  properties:
    order_id: { type: string, description: The order's 19 digits. }
    amount: { type: number, description: How much to refund. }
    order_total: { type: number, description: Shown to the approver beside the amount. }
  required: [order_id, amount, order_total]
output_schema:
  type: object
  properties:
    refund_id: { type: string }
    order_id: { type: string }
    amount: { type: number }
  required: [refund_id, order_id, amount]
