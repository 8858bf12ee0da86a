id: export_report
name: Export a report
version: 1.0.0
description: >-
  Writes rows to a CSV file that a spreadsheet opens safely, and returns it as a download. A cell such as
  =1+1 stays text. Use it when the user wants a table as a file. Not for reading a file that the user sent.
tags: [files]
routing_keywords: [export, 导出]
example_requests:
  - Give me these results as a spreadsheet to download
  - 把这些数据导出成表格
input_schema:
  type: object
  properties:
    rows:
      type: array
      description: One object for each row. Its keys are the column names.
      items: { type: object }
    columns:
      type: array
      description: The columns to write, in order. Absent means all of them.
      items: { type: string }
    filename:
      type: string
      pattern: '^[^./\\][^/\\]*\.csv$'
      maxLength: 60
      default: report.csv
      description: The file's name, ending in .csv.
  required: [rows]
output_schema:
  type: object
  properties:
    filename: { type: string }
    row_count: { type: integer }
    columns: { type: array, items: { type: string } }
  required: [filename, row_count, columns]
examples:
  - input: { rows: [{ item: Tea, quantity: 2 }, { item: Rice, quantity: 5 }] }
