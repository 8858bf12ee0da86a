id: import_records
name: Import records
version: 1.1.0
description: >-
  Reads a UTF-8 CSV file, or CSV text, into records and checks each one, listing the lines that fail and why.
  Commas, semicolons and tabs all separate. Use it when the user uploads or pastes a table.
  Not for Excel workbooks, and not for making a file.
tags: [files]
routing_keywords: [import, 导入]
example_requests:
  - Load the customers from this CSV and tell me which lines are wrong
  - 导入这份名单并校验
input_schema:
  type: object
  properties:
    filename:
      type: string
      description: Which of the files sent with the call to read. Absent means the only one.
    csv:
      type: string
      description: The CSV text itself, in place of a file.
    required:
      type: array
      items: { type: string }
      description: Columns that must have a value in every record.
    types:
      type: object
      additionalProperties: { type: string, enum: [string, integer, number, boolean, date] }
      description: The type of each column that is not plain text.
output_schema:
  type: object
  properties:
    columns: { type: array, items: { type: string } }
    rows: { type: array, items: { type: object }, description: The records that passed. }
    errors:
      type: array
      items:
        type: object
        properties:
          line: { type: integer }
          message: { type: string }
        required: [line, message]
  required: [columns, rows, errors]
examples:
  - input: { csv: "item,quantity\nTea,2\nRice,many", types: { quantity: integer } }
