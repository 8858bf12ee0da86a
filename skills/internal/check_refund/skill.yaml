id: check_refund
version: 1.0.0
internal: true
description: >-
  Checks that a refund is within the total of a sample order. Use it before issuing one. Not for paying it.
routing_keywords: [refundable]
input_schema:
  type: object
  properties:
    order_id: { type: string, description: The order's 19 digits. }
    amount: { type: number, description: How much to refund. }
  required: [order_id, amount]
output_schema:
  type: object
  properties:
    order_total: { type: number }
  required: [order_total]
  additionalProperties: false
