id: refund_order
name: Refund an order
version: 1.0.0
description: >-
  Refunds part or all of a sample order, by its 19-digit id. No money moves. A refund over 100 waits for a person's
  approval. Use it when a customer wants money back for an order. Not for tracking or changing an order.
tags: [orders]
routing_keywords: [refund, 退款]
example_requests:
  - I want my money back for this order
  - 这个订单我要退款
input_schema:
  type: object
  properties:
    order_id:
      type: string
      pattern: '^[0-9]{19}$'
      description: The order's 19 digits.
    amount: { type: number, exclusiveMinimum: 0, description: How much to refund. }
  required: [order_id, amount]
examples:
  - input: { order_id: '2026010100000000002', amount: 40 }
output_schema:
  type: object
  properties:
    refund_id: { type: string }
    order_id: { type: string }
    amount: { type: number }
  required: [refund_id, order_id, amount]

steps:
  - skill: check_refund@^1
  - skill: issue_refund@^1
    inputs:
      order_id: '{{request.order_id}}'
      amount: '{{request.amount}}'
      order_total: '{{steps.check_refund.output.order_total}}'
