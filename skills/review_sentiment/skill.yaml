id: review_sentiment
name: Review sentiment
version: 1.1.0
description: >-
  Judges whether one product or service review, in English or Chinese, is positive, negative or neutral,
  from a word list that allows for negation and contrast. Use it when the mood of a single text is wanted.
  Not for sorting many comments into bugs and requests, and not for sarcasm.
tags: [feedback]
routing_keywords: [sentiment, 情感分析, 好评还是差评]
example_requests:
  - Is this review positive or negative?
  - 分析这条评价的情感倾向
input_schema:
  type: object
  properties:
    text:
      type: string
      minLength: 1
      maxLength: 100000
      description: The review.
  required: [text]
output_schema:
  type: object
  properties:
    sentiment: { enum: [positive, negative, neutral] }
    confidence:
      type: number
      minimum: 0
      maximum: 1
      description: How one-sided and plentiful the evidence is. It is not a calibrated probability.
    summary: { type: string, description: The sentence that weighs most. }
  required: [sentiment, confidence, summary]
examples:
  - input: { text: 'Delivery was slow, but the headphones are excellent.' }
