id: format_digest
version: 1.0.0
internal: true
description: >-
  Lays out totals and a list of complaints as fixed lines of text, the urgent ones on top.
  Use it where no model is at hand. Not for free wording.
routing_keywords: [layout]
input_schema:
  type: object
  properties:
    title: { type: string, description: The heading. }
    totals:
      type: object
      description: How many comments there are, and how many of each kind.
      additionalProperties: { type: integer }
      required: [total, positive, neutral, negative]
    problems:
      type: array
      description: The complaints.
      items: { type: object, required: [text, category, priority] }
  required: [title, totals, problems]
output_schema:
  type: object
  properties:
    report: { type: string, minLength: 1 }
  required: [report]
  additionalProperties: false
