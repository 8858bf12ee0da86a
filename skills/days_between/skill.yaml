id: days_between
name: Days between dates
version: 1.0.0
description: >-
  Counts the calendar days from one date to another, leap days included. Use it for an age, a countdown or the
  length of a period. Not for working days, and not for times of day.
tags: [dates]
routing_keywords: [days between, 相差几天]
example_requests:
  - How many days are there between 1 February and 1 March 2028?
  - 这两个日期相差几天
input_schema:
  type: object
  properties:
    start: { type: string, format: date, description: 'The first date, such as 2028-02-01.' }
    end: { type: string, format: date, description: The second date. }
  required: [start, end]
output_schema:
  type: object
  properties:
    days: { type: integer, description: Negative if end is before start. }
  required: [days]
examples:
  - input: { start: '2028-02-01', end: '2028-03-01' }
