id: analyze_order_fullchain
name: Order analysis
version: 1.0.0
description: >-
  Gives the whole picture of one order from its 19-digit id: its status, its hours in transit and, while it
  is still to come, when it should arrive. Use it when a customer asks when an order will get there.
  Not for refunds or changing an order.
tags: [orders]
routing_keywords: [order analysis, 全链路, 订单分析]
negative_keywords: [refund, 退款]
example_requests:
  - Give me a full analysis of my order, and tell me when it will get here
  - 帮我全面分析这个订单什么时候能到
input_schema:
  type: object
  properties:
    order_id:
      type: string
      pattern: '^[0-9]{19}$'
      description: The order's 19 digits.
      x-extract: The long number that the customer gives as the order number.
    utc_offset_hours:
      type: number
      minimum: -12
      maximum: 14
      default: 0
      description: The address's offset from UTC, such as 8 for China.
  required: [order_id]
examples:
  - input: { order_id: '2026010100000000001' }
output_schema:
  type: object
  properties:
    order_id: { type: string }
    status: { enum: [processing, in_transit, delivered, cancelled] }
    carrier: { type: string }
    transit_hours: { type: integer }
    arrival_window:
      type: [object, 'null']
      description: Null for an order that was delivered or cancelled.
      properties:
        earliest: { type: string, format: date-time }
        latest: { type: string, format: date-time }
  required: [order_id, status, carrier, transit_hours, arrival_window]

steps:
  - skill: query_order_status@^2
  - skill: calculate_delivery_time@^1
    inputs:
      distance_km: '{{steps.query_order_status.output.distance_km}}'
      service: '{{steps.query_order_status.output.service}}'
  - skill: estimate_arrival_window@^1
    when: { value: '{{steps.query_order_status.output.status}}', matches: '^(processing|in_transit)$' }
    inputs:
      transit_hours: '{{steps.calculate_delivery_time.output.transit_hours}}'
      shipped_at: '{{steps.query_order_status.output.shipped_at}}'
      utc_offset_hours: '{{request.utc_offset_hours}}'
output:
  order_id: '{{request.order_id}}'
  status: '{{steps.query_order_status.output.status}}'
  carrier: '{{steps.query_order_status.output.carrier}}'
  transit_hours: '{{steps.calculate_delivery_time.output.transit_hours}}'
  arrival_window: '{{steps.estimate_arrival_window.output ?? null}}'
