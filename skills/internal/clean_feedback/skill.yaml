id: clean_feedback
version: 1.0.1
internal: true
description: >-
  Strips HTML tags and stray white space from comments, and drops the blank and the repeated.
  Use it before counting them. Not for judging what they say.
routing_keywords: [deduplicate]
input_schema:
  type: object
  properties:
    feedback: { type: array, items: { type: string }, description: The comments as they came. }
  required: [feedback]
output_schema:
  type: object
  properties:
    comments: { type: array, items: { type: string } }
  required: [comments]
  additionalProperties: false
