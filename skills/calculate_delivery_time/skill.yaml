id: calculate_delivery_time
name: Delivery time
version: 1.0.0
description: >-
  Calculates how many hours a parcel spends in transit, from the distance and the service level.
  Use it to quote or compare shipping durations.
  Not for looking up an order, and not for calendar dates or times of day.
tags: [orders]
routing_keywords: [transit time, 配送时长, 运输时长]
example_requests:
  - How long does express shipping take over 800 km?
  - 寄五百公里要多久
input_schema:
  type: object
  properties:
    distance_km:
      type: number
      minimum: 0
      maximum: 20000
      description: The distance from warehouse to address, in kilometres.
    service:
      type: string
      enum: [express, standard, economy]
      default: standard
      description: The service level.
  required: [distance_km]
output_schema:
  type: object
  properties:
    transit_hours: { type: integer, description: 'From pick-up to the local depot, rounded up.' }
    hubs: { type: integer, description: Sorting stops on the way. }
  required: [transit_hours, hubs]
examples:
  - input: { distance_km: 1200, service: express }
    output: { transit_hours: 18, hubs: 2 }
