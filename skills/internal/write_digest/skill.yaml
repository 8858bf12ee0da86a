id: write_digest
version: 1.0.0
internal: true
description: >-
  Has a model write a short summary of how customers feel and what to fix first.
  Use it when prose is wanted. Not for counting.
routing_keywords: [prose]
timeout: 20s
instructions: >-
  Write a plain-text report of at most 150 words, in the language of the title. Begin with the title, give the
  totals exactly as they are, and then say which problems matter most. Add nothing that the input does not say.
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
