id: triage_feedback
name: Feedback triage
version: 1.1.0
description: >-
  Splits raw user feedback, in English or Chinese, into separate items and gives each a category and a
  priority. Use it to turn a pile of comments or support messages into a work list.
  Not for judging the overall mood of one review, and not for replying to users.
tags: [feedback]
timeout: 120s
permissions: { model: true }
routing_keywords: [triage, 反馈分类, 反馈整理]
example_requests:
  - Sort these user comments into bugs and feature requests
  - 把这些用户反馈分类并排出优先级
input_schema:
  type: object
  properties:
    text:
      type: string
      minLength: 1
      maxLength: 200000
      description: The feedback as users wrote it. Each line or sentence becomes an item.
  required: [text]
output_schema:
  type: object
  properties:
    items:
      type: array
      items:
        type: object
        properties:
          text: { type: string }
          category: { enum: [security, billing, bug, performance, feature_request, usability, praise, other] }
          priority: { enum: [high, medium, low] }
        required: [text, category, priority]
    method:
      enum: [model, rules]
      description: Rules are used if no model is set or it fails. They match cue words, and say other when unsure.
  required: [items, method]
examples:
  - input: { text: The app crashes when I log in. Please add a dark mode. }
