id: meeting_minutes
name: Meeting minutes
version: 1.0.0
description: >-
  Turns the transcript of a meeting into minutes: a summary, conclusions, action items with an owner and a
  due date, and risks. Use it once a meeting has ended and its transcript is at hand.
  Not for scheduling meetings or transcribing audio.
tags: [meetings, writing]
routing_keywords: [meeting minutes, meeting notes, action items, 会议纪要, 会议记录]
example_requests:
  - Write up the minutes from this call transcript
  - Who agreed to do what in yesterday's meeting?
  - 把这段会议发言整理成纪要和待办事项
idempotent: true
input_schema:
  type: object
  required: [topic, start_time, end_time, transcript]
  properties:
    topic:
      type: string
      minLength: 1
      description: What the meeting was about.
    start_time:
      type: string
      format: iso-date-time
      description: When it began, in ISO 8601, such as 2026-03-02T10:00:00+08:00.
    end_time:
      type: string
      format: iso-date-time
      description: When it ended, in ISO 8601.
    transcript:
      type: string
      minLength: 1
      maxLength: 200000
      description: What was said, with the speakers' names.
output_schema:
  type: object
  required: [summary, conclusions, action_items, risks]
  additionalProperties: false
  properties:
    summary:
      type: string
      minLength: 1
      description: The meeting in one to three sentences.
    conclusions:
      type: array
      items: { type: string }
      description: What was decided.
    action_items:
      type: array
      items:
        type: object
        required: [task, owner, due_date]
        additionalProperties: false
        properties:
          task: { type: string, minLength: 1 }
          owner:
            type: [string, 'null']
            description: The name as the transcript spells it; null if nobody took the task.
          due_date:
            type: [string, 'null']
            format: date
            description: Null if no date was agreed.
    risks:
      type: array
      items: { type: string }
      description: What the speakers said could go wrong.
