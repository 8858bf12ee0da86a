id: total_sentiment
version: 1.0.0
internal: true
description: >-
  Adds up verdicts by kind, and gathers the gist of each negative one.
  Use it after every comment has its verdict. Not for raw text.
routing_keywords: [tally]
input_schema:
  type: object
  properties:
    verdicts:
      type: array
      description: What review_sentiment gave for each comment.
      items:
        type: object
        properties:
          sentiment: { enum: [positive, neutral, negative] }
          summary: { type: string }
        required: [sentiment, summary]
  required: [verdicts]
output_schema:
  type: object
  properties:
    totals:
      type: object
      properties:
        total: { type: integer }
        positive: { type: integer }
        neutral: { type: integer }
        negative: { type: integer }
      required: [total, positive, neutral, negative]
    complaints: { type: string, description: One on each line. }
  required: [totals, complaints]
  additionalProperties: false
