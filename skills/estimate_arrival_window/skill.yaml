id: estimate_arrival_window
name: Arrival window
version: 1.0.0
description: >-
  Estimates the earliest and latest moment at which a parcel reaches the door, given when it left and its
  hours in transit. Couriers work 09:00 to 18:00 local time, Monday to Saturday.
  Use it to tell a customer on which day to be home. Not for looking up an order or quoting durations.
tags: [orders]
routing_keywords: [arrival window, 送达时间, 几点送到]
example_requests:
  - It shipped on Friday and takes 30 hours, so on what day will it arrive?
  - 预计哪天几点送到
input_schema:
  type: object
  properties:
    transit_hours:
      type: number
      minimum: 0
      maximum: 8760
      description: The hours that the parcel spends in transit.
    shipped_at:
      type: [string, 'null']
      format: date-time
      description: When it left, in ISO 8601 with an offset. Absent or null means now.
    utc_offset_hours:
      type: number
      minimum: -12
      maximum: 14
      default: 0
      description: The address's offset from UTC, such as 8 for China.
  required: [transit_hours]
output_schema:
  type: object
  properties:
    earliest: { type: string, format: date-time }
    latest: { type: string, format: date-time }
  required: [earliest, latest]
examples:
  - input: { transit_hours: 18, shipped_at: '2026-01-02T09:30:00Z' }
    output: { earliest: '2026-01-03T09:00:00.000Z', latest: '2026-01-03T12:00:00.000Z' }
