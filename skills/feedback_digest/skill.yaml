id: feedback_digest
name: Feedback digest
version: 1.0.0
description: >-
  Makes one short report from a batch of customer comments in English or Chinese: the totals of satisfied and
  unhappy customers, and what the unhappy ones complain of. Use it for a daily or weekly overview.
  Not for a single review, and not for replying to customers.
tags: [feedback]
routing_keywords: [digest, 反馈汇总, 反馈周报]
example_requests:
  - Make a digest of this week's customer comments
  - 把这批评论汇总成一份报告
input_schema:
  type: object
  properties:
    feedback:
      type: array
      maxItems: 500
      items: { type: string, maxLength: 10000 }
      description: The comments, one in each item. Blank and repeated ones are left out.
    title:
      type: string
      maxLength: 200
      default: Feedback digest
      description: The report's heading.
  required: [feedback]
examples:
  - input:
      feedback:
        ['Excellent sound, I love it.', 'Terrible update, the app crashes at login.', 物流很快，非常满意]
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
    problems:
      type: array
      items: { type: object }
      description: The complaints, each with its text, category and priority.
    report: { type: string, description: Plain text. }
  required: [totals, problems, report]

steps:
  - id: clean
    skill: clean_feedback@^1
  - id: sentiment
    skill: review_sentiment@^1
    for_each: '{{steps.clean.output.comments}}'
    inputs: { text: '{{item}}' }
  - id: totals
    skill: total_sentiment@^1
    inputs: { verdicts: '{{steps.sentiment.output}}' }
  - id: triage
    skill: triage_feedback@^1
    when: { value: '{{steps.totals.output.totals.negative}}', not_equals: 0 }
    inputs: { text: '{{steps.totals.output.complaints}}' }
  # A model words the report. When none is set, or it fails, plain code does.
  - id: report
    skill: write_digest@^1
    fallback: format_digest@^1
    inputs:
      title: '{{request.title}}'
      totals: '{{steps.totals.output.totals}}'
      problems: '{{steps.triage.output.items ?? []}}'
output:
  totals: '{{steps.totals.output.totals}}'
  problems: '{{steps.triage.output.items ?? []}}'
  report: '{{steps.report.output.report}}'
