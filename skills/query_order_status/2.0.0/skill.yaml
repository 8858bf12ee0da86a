id: query_order_status
name: Order status
version: 2.0.0
description: >-
  Looks up one order by its 19-digit id in a bundled sample file, and returns its status and shipment.
  Use it when a customer asks where an order is.
  Not for refunds, changing an order or estimating when it arrives.
tags: [orders]
routing_keywords: [order status, 订单状态]
negative_keywords: [refund, 退款]
example_requests:
  - Where is my parcel?
  - Where is my order? Track it for me
  - 我的订单发货了吗
  - 查一下我的订单到哪了
input_schema:
  type: object
  properties:
    order_id:
      type: string
      pattern: '^[0-9]{19}$'
      description: The order's 19 digits.
  required: [order_id]
parameter_examples:
  order_id: ['2026010100000000001']
examples:
  - input: { order_id: '2026010100000000001' }
output_schema:
  type: object
  properties:
    order_id: { type: string }
    status: { enum: [processing, in_transit, delivered, cancelled] }
    carrier: { type: string }
    service: { enum: [express, standard, economy] }
    distance_km: { type: number }
    shipped_at: { type: [string, 'null'], format: date-time, description: Null until the order ships. }
  required: [order_id, status, carrier, service, distance_km, shipped_at]
