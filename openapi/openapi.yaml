openapi: 3.1.0
info:
  title: skillhost
  version: 1.0.0
  description: Lists, describes and runs skills for AI agents.
components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
  schemas:
    ErrorAnswer:
      description: What went wrong, and what to do next
      type: object
      required:
        - success
        - error
      properties:
        success:
          type: boolean
          enum:
            - false
        error:
          type: object
          required:
            - code
            - action
            - message
          properties:
            code:
              description: SKILL_NOT_FOUND, INVALID_PARAMS, EXEC_FAILED, SUB_SKILL_FAILED,
                INVALID_OUTPUT, TIMEOUT, OVERLOADED, UNAVAILABLE,
                PERMISSION_DENIED, RESOURCE_EXCEEDED, UNEXPECTED_ERROR,
                UNAUTHORIZED, NOT_FOUND, CONFLICT, TOO_LARGE, CANCELLED, or a
                skill's own code
              type: string
            action:
              enum:
                - tell_user
                - fix_and_retry
                - try_another_way
                - retry_later
              type: string
            message:
              type: string
            issues:
              type: array
              items:
                type: object
                required:
                  - path
                  - expected
                  - received
                properties:
                  path:
                    type: string
                  expected:
                    type: string
                  received:
                    type: string
            step:
              type: string
            cause:
              description: The failed step's own error
              type: object
              properties: {}
            outcome_unknown:
              description: The effects may or may not have happened
              type: boolean
    Result:
      description: The skill's result
      type: object
      required:
        - id
        - skill
        - version
        - success
        - data
        - execution_ms
      properties:
        id:
          type: string
        skill:
          type: string
        version:
          type: string
        success:
          type: boolean
          enum:
            - true
        data: {}
        execution_ms:
          type: number
        model_output:
          description: The short form, for a model's context
        repairs:
          type: array
          items:
            type: object
            required:
              - path
              - message
            properties:
              path:
                type: string
              message:
                type: string
        files:
          type: array
          items:
            type: object
            required:
              - path
              - size
              - sha256
              - url
            properties:
              path:
                type: string
              size:
                type: integer
              sha256:
                type: string
              url:
                type: string
        steps:
          type: array
          items:
            type: object
            required:
              - id
              - skill
              - outcome
            properties:
              id:
                type: string
              skill:
                type: string
              outcome:
                type: string
        attempts:
          type: integer
paths:
  /v1/skills:
    get:
      summary: List skills
      tags:
        - catalog
      parameters:
        - schema:
            type: string
          in: query
          name: tag
          required: false
        - schema:
            minimum: 1
            maximum: 1000
            default: 100
            type: integer
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The previous page's `next_cursor`
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - skills
                  - next_cursor
                properties:
                  skills:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - version
                        - summary
                        - tags
                      properties:
                        id:
                          type: string
                        version:
                          type: string
                        summary:
                          type: string
                        tags:
                          type: array
                          items:
                            type: string
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    post:
      summary: Publish a skill or a pack, as a .tar.gz or .zip
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/gzip:
            schema:
              format: binary
          application/zip:
            schema:
              format: binary
      parameters:
        - schema:
            pattern: ^[A-Za-z0-9_-]{1,64}$
            type: string
          in: query
          name: pack
          required: false
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - skills
                  - warnings
                  - cases
                properties:
                  skills:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - version
                        - digest
                        - status
                        - stable
                      properties:
                        id:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
                        status:
                          enum:
                            - published
                            - unchanged
                          type: string
                        stable:
                          description: The version that the bare id means
                          anyOf:
                            - type: string
                            - type: "null"
                  pack:
                    type: string
                  warnings:
                    description: Lint's findings
                    type: array
                    items:
                      type: object
                  cases:
                    description: Each case, passed or skipped
                    type: array
                    items:
                      type: object
        "201":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - skills
                  - warnings
                  - cases
                properties:
                  skills:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - version
                        - digest
                        - status
                        - stable
                      properties:
                        id:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
                        status:
                          enum:
                            - published
                            - unchanged
                          type: string
                        stable:
                          description: The version that the bare id means
                          anyOf:
                            - type: string
                            - type: "null"
                  pack:
                    type: string
                  warnings:
                    description: Lint's findings
                    type: array
                    items:
                      type: object
                  cases:
                    description: Each case, passed or skipped
                    type: array
                    items:
                      type: object
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}:
    get:
      summary: Describe a skill
      tags:
        - catalog
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "`id`, `id@1.2.0` or `id@RANGE`"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                additionalProperties: true
                type: object
                required:
                  - id
                  - version
                  - digest
                  - description
                  - input_schema
                properties:
                  id:
                    type: string
                  version:
                    type: string
                  digest:
                    description: SHA-256 of the version's files
                    type: string
                  description:
                    type: string
                  input_schema:
                    type: object
                  output_schema:
                    type: object
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/versions:
    get:
      summary: List a skill's versions, highest first
      tags:
        - catalog
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "`id`, `id@1.2.0` or `id@RANGE`"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - versions
                properties:
                  versions:
                    type: array
                    items:
                      type: object
                      required:
                        - version
                        - digest
                      properties:
                        version:
                          type: string
                        digest:
                          description: SHA-256 of the version's files
                          type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/files/{path}:
    get:
      summary: Read a file of a SKILL.md skill
      tags:
        - catalog
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "`id`, `id@1.2.0` or `id@RANGE`"
        - schema:
            type: string
          in: path
          name: path
          required: true
          description: Its path in the skill
      responses:
        "200":
          description: Done
          content:
            application/json:
              schema:
                description: Done
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/route:
    post:
      summary: Find the skills that fit a request
      tags:
        - catalog
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required:
                - query
              properties:
                query:
                  minLength: 1
                  maxLength: 16384
                  examples:
                    - Where is my parcel?
                  type: string
                limit:
                  minimum: 1
                  default: 5
                  description: At most 100 are returned
                  type: integer
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - matches
                  - confident
                properties:
                  matches:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - version
                        - score
                        - reason
                      properties:
                        id:
                          type: string
                        version:
                          type: string
                        score:
                          description: Above 1 for a routing keyword, and below 1 otherwise
                          type: number
                        reason:
                          type: string
                  confident:
                    description: False when probably no skill fits
                    type: boolean
                  notice:
                    description: Why embeddings were left out
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/check:
    post:
      summary: Hold an output from the caller's own model to the skill's schema and
        validator
      tags:
        - invoke
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - output
              properties:
                input:
                  description: "The arguments: an object, or the JSON text that a model wrote"
                output: {}
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "`id`, `id@1.2.0` or `id@RANGE`"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - valid
                  - issues
                properties:
                  valid:
                    type: boolean
                  issues:
                    type: array
                    items:
                      type: object
                      required:
                        - path
                        - expected
                        - received
                      properties:
                        path:
                          type: string
                        expected:
                          type: string
                        received:
                          type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/extract:
    post:
      summary: Fill a skill's arguments from a user's words, without invoking it
      tags:
        - invoke
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - text
              properties:
                text:
                  type: string
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "`id`, `id@1.2.0` or `id@RANGE`"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - input
                  - missing
                  - question
                  - issues
                  - method
                properties:
                  input:
                    type: object
                  missing:
                    description: Required parameters that the text does not give
                    type: array
                    items:
                      type: string
                  question:
                    description: What to ask the user, if anything
                    anyOf:
                      - type: string
                      - type: "null"
                  issues:
                    type: array
                    items:
                      type: object
                      required:
                        - path
                        - expected
                        - received
                      properties:
                        path:
                          type: string
                        expected:
                          type: string
                        received:
                          type: string
                  method:
                    enum:
                      - model
                      - rules
                    description: "`rules` when no model is set"
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/tools:
    get:
      summary: The skills as a provider's `tools`
      tags:
        - tools
      parameters:
        - schema:
            type: string
            enum:
              - openai
              - openai-responses
              - anthropic
              - gemini
            default: openai
          in: query
          name: format
          required: false
        - schema:
            type: boolean
          in: query
          name: strict
          required: false
          description: For the provider's strict mode
        - schema:
            type: boolean
          in: query
          name: meta
          required: false
          description: Four tools that list, search, describe and invoke skills, in place
            of one for each
        - schema:
            type: boolean
          in: query
          name: results
          required: false
          description: Offer `get_result`; by default, only beside a skill that runs as a
            job
        - schema:
            type: string
          in: query
          name: tag
          required: false
          description: Only skills with this tag
        - schema:
            type: string
          in: query
          name: query
          required: false
          description: Only the skills that fit these words, the best first
        - schema:
            minimum: 1
            maximum: 50
            type: integer
          in: query
          name: limit
          required: false
          description: How many, with `query`
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - tools
                properties:
                  tools:
                    type: array
                    items:
                      type: object
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/tool-calls:
    post:
      summary: Run a model's tool calls, in parallel
      tags:
        - tools
      description: Honours `Idempotency-Key`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - calls
              properties:
                format:
                  type: string
                  enum:
                    - openai
                    - openai-responses
                    - anthropic
                    - gemini
                  default: openai
                calls:
                  description: As the provider emitted them
                  type: array
                  items: {}
                context:
                  type: object
      responses:
        "200":
          description: The messages to append
          content:
            application/json:
              schema:
                description: The messages to append
                type: object
                required:
                  - messages
                properties:
                  messages:
                    type: array
                    items:
                      type: object
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/prompt:
    get:
      summary: "A system prompt: the skill index, and what to do about each error"
      tags:
        - tools
      parameters:
        - schema:
            type: string
          in: query
          name: tag
          required: false
          description: Only skills with this tag
        - schema:
            type: string
          in: query
          name: query
          required: false
          description: Only the skills that fit these words, the best first
        - schema:
            minimum: 1
            maximum: 50
            type: integer
          in: query
          name: limit
          required: false
          description: How many, with `query`
      responses:
        "200":
          description: The prompt
          content:
            text/plain:
              schema:
                type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations/{id}:
    get:
      summary: A job's status, and its result once it has one
      tags:
        - invocations
      parameters:
        - schema:
            pattern: ^\d{1,9}(\.\d+)?(ms|s)?$
            type: string
          in: query
          name: wait
          required: false
          description: Seconds to wait for it to finish; more than 60 count as that
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The job. Once it has finished, it also has every field of a result
          content:
            application/json:
              schema:
                description: The job. Once it has finished, it also has every field of a result
                type: object
                required:
                  - id
                  - skill
                  - version
                  - status
                  - created_at
                properties:
                  id:
                    type: string
                  skill:
                    type: string
                  version:
                    type: string
                  status:
                    enum:
                      - queued
                      - running
                      - succeeded
                      - failed
                      - cancelled
                    type: string
                  created_at:
                    format: date-time
                    type: string
                  started_at:
                    format: date-time
                    type: string
                  finished_at:
                    format: date-time
                    type: string
                  progress:
                    type: object
                    required:
                      - fraction
                    properties:
                      fraction:
                        type: number
                      message:
                        type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    delete:
      summary: Cancel a job
      tags:
        - invocations
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The job. Once it has finished, it also has every field of a result
          content:
            application/json:
              schema:
                description: The job. Once it has finished, it also has every field of a result
                type: object
                required:
                  - id
                  - skill
                  - version
                  - status
                  - created_at
                properties:
                  id:
                    type: string
                  skill:
                    type: string
                  version:
                    type: string
                  status:
                    enum:
                      - queued
                      - running
                      - succeeded
                      - failed
                      - cancelled
                    type: string
                  created_at:
                    format: date-time
                    type: string
                  started_at:
                    format: date-time
                    type: string
                  finished_at:
                    format: date-time
                    type: string
                  progress:
                    type: object
                    required:
                      - fraction
                    properties:
                      fraction:
                        type: number
                      message:
                        type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations/{id}/events:
    get:
      summary: Follow a job's progress and log
      tags:
        - invocations
      description: "Server-sent events: `status`, `progress`, `log`, and last
        `result`. Honours `Last-Event-ID`."
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The stream
          content:
            text/event-stream:
              schema:
                description: The stream
                type: string
        default:
          description: What went wrong, and what to do next
          content:
            text/event-stream:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations/{id}/files/{path}:
    get:
      summary: Download a file that a call kept
      tags:
        - invocations
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: path
          name: path
          required: true
          description: The file's path
      responses:
        "200":
          description: The file, as an attachment
          content:
            application/octet-stream:
              schema:
                format: binary
                description: The file, as an attachment
                type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/octet-stream:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /mcp:
    post:
      summary: MCP, over Streamable HTTP
      tags:
        - tools
      parameters:
        - schema:
            type: boolean
          in: query
          name: meta
          required: false
          description: Four tools that list, search, describe and invoke skills
        - schema:
            type: boolean
          in: query
          name: results
          required: false
          description: Offer `get_result`
        - schema:
            type: string
          in: query
          name: tag
          required: false
          description: List only skills with this tag
      responses:
        "200":
          description: A JSON-RPC response, or a stream that ends with one
          content:
            application/json:
              schema:
                description: A JSON-RPC response, or a stream that ends with one
                type: object
                properties: {}
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/problems:
    get:
      summary: What does not load, and where folders differ from what is pinned or
        published
      tags:
        - admin
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - problems
                properties:
                  problems:
                    type: array
                    items:
                      type: object
                      required:
                        - severity
                        - file
                        - message
                      properties:
                        severity:
                          enum:
                            - error
                            - warning
                          type: string
                        file:
                          type: string
                        line:
                          type: integer
                        message:
                          type: string
                        skill:
                          type: string
                        version:
                          type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}/deprecate:
    post:
      summary: Mark a version as deprecated; it still runs
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                reason:
                  maxLength: 500
                  description: Shown to callers
                  type: string
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
        - schema:
            maxLength: 320
            type: string
          in: path
          name: version
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - id
                  - version
                  - digest
                  - status
                  - agents
                properties:
                  id:
                    type: string
                  version:
                    type: string
                  digest:
                    type: string
                  status:
                    enum:
                      - active
                      - deprecated
                      - revoked
                    type: string
                  agents:
                    type: array
                    items:
                      type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}/revoke:
    post:
      summary: Stop a version for everyone, pinned agents too
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                reason:
                  maxLength: 500
                  description: Shown to callers
                  type: string
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
        - schema:
            maxLength: 320
            type: string
          in: path
          name: version
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - id
                  - version
                  - digest
                  - status
                  - agents
                properties:
                  id:
                    type: string
                  version:
                    type: string
                  digest:
                    type: string
                  status:
                    enum:
                      - active
                      - deprecated
                      - revoked
                    type: string
                  agents:
                    type: array
                    items:
                      type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}/reinstate:
    post:
      summary: Take back a deprecation or revocation
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                reason:
                  maxLength: 500
                  description: Shown to callers
                  type: string
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
        - schema:
            maxLength: 320
            type: string
          in: path
          name: version
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - id
                  - version
                  - digest
                  - status
                  - agents
                properties:
                  id:
                    type: string
                  version:
                    type: string
                  digest:
                    type: string
                  status:
                    enum:
                      - active
                      - deprecated
                      - revoked
                    type: string
                  agents:
                    type: array
                    items:
                      type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}:
    delete:
      summary: Remove a published version
      tags:
        - admin
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
        - schema:
            maxLength: 320
            type: string
          in: path
          name: version
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - removed
                properties:
                  removed:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - version
                        - digest
                      properties:
                        id:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/packs:
    get:
      summary: List the published packs
      tags:
        - admin
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - packs
                properties:
                  packs:
                    type: array
                    items:
                      type: object
                      required:
                        - name
                        - skills
                        - published_at
                      properties:
                        name:
                          type: string
                        version:
                          type: string
                        description:
                          type: string
                        skills:
                          type: array
                          items:
                            type: object
                            required:
                              - id
                              - version
                              - digest
                            properties:
                              id:
                                type: string
                              version:
                                type: string
                              digest:
                                type: string
                        published_at:
                          format: date-time
                          type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/packs/{name}:
    delete:
      summary: Remove a pack, all or nothing
      tags:
        - admin
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: name
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - removed
                properties:
                  removed:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - version
                        - digest
                      properties:
                        id:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/release:
    put:
      summary: Set a skill's stable version, canary and shadow
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                stable:
                  maxLength: 320
                  type: string
                canary:
                  anyOf:
                    - additionalProperties: false
                      type: object
                      required:
                        - version
                        - percent
                      properties:
                        version:
                          maxLength: 320
                          type: string
                        percent:
                          minimum: 0
                          maximum: 100
                          type: number
                    - type: "null"
                shadow:
                  anyOf:
                    - additionalProperties: false
                      type: object
                      required:
                        - version
                        - percent
                      properties:
                        version:
                          maxLength: 320
                          type: string
                        percent:
                          minimum: 0
                          maximum: 100
                          type: number
                    - type: "null"
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - skill
                properties:
                  skill:
                    type: string
                  stable:
                    type: string
                  canary:
                    additionalProperties: false
                    type: object
                    required:
                      - version
                      - percent
                    properties:
                      version:
                        maxLength: 320
                        type: string
                      percent:
                        minimum: 0
                        maximum: 100
                        type: number
                  shadow:
                    additionalProperties: false
                    type: object
                    required:
                      - version
                      - percent
                    properties:
                      version:
                        maxLength: 320
                        type: string
                      percent:
                        minimum: 0
                        maximum: 100
                        type: number
                  warnings:
                    type: array
                    items:
                      type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    get:
      summary: Show a skill's release and its history, and which agents use each version
      tags:
        - admin
      parameters:
        - schema:
            minimum: 1
            maximum: 1000
            default: 100
            type: integer
          in: query
          name: limit
          required: false
        - schema:
            pattern: ^\d{1,16}$
            type: string
          in: query
          name: cursor
          required: false
          description: The previous page's `next_cursor`
        - schema:
            maxLength: 40
            type: string
          in: query
          name: since
          required: false
          description: An ISO 8601 time, or a duration such as `24h`
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - skill
                  - previous
                  - versions
                  - history
                  - next_cursor
                properties:
                  skill:
                    type: string
                  stable:
                    type: string
                  canary:
                    additionalProperties: false
                    type: object
                    required:
                      - version
                      - percent
                    properties:
                      version:
                        maxLength: 320
                        type: string
                      percent:
                        minimum: 0
                        maximum: 100
                        type: number
                  shadow:
                    additionalProperties: false
                    type: object
                    required:
                      - version
                      - percent
                    properties:
                      version:
                        maxLength: 320
                        type: string
                      percent:
                        minimum: 0
                        maximum: 100
                        type: number
                  warnings:
                    type: array
                    items:
                      type: string
                  previous:
                    type: array
                    items:
                      type: string
                  versions:
                    type: array
                    items:
                      type: object
                      required:
                        - origin
                        - standing
                        - status
                        - agents
                      properties:
                        version:
                          type: string
                        digest:
                          type: string
                        origin:
                          enum:
                            - published
                            - folder
                          type: string
                        standing:
                          enum:
                            - unreleased
                            - canary
                            - released
                            - rolled_back
                          type: string
                        status:
                          enum:
                            - active
                            - deprecated
                            - revoked
                          type: string
                        agents:
                          type: array
                          items:
                            type: string
                  history:
                    type: array
                    items:
                      type: object
                      required:
                        - at
                        - action
                      properties:
                        at:
                          format: date-time
                          type: string
                        action:
                          type: string
                        stable:
                          type: string
                        canary:
                          additionalProperties: false
                          type: object
                          required:
                            - version
                            - percent
                          properties:
                            version:
                              maxLength: 320
                              type: string
                            percent:
                              minimum: 0
                              maximum: 100
                              type: number
                        shadow:
                          additionalProperties: false
                          type: object
                          required:
                            - version
                            - percent
                          properties:
                            version:
                              maxLength: 320
                              type: string
                            percent:
                              minimum: 0
                              maximum: 100
                              type: number
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/rollback:
    post:
      summary: End the canary and shadow, or else return to the previous stable version
      tags:
        - admin
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - skill
                properties:
                  skill:
                    type: string
                  stable:
                    type: string
                  canary:
                    additionalProperties: false
                    type: object
                    required:
                      - version
                      - percent
                    properties:
                      version:
                        maxLength: 320
                        type: string
                      percent:
                        minimum: 0
                        maximum: 100
                        type: number
                  shadow:
                    additionalProperties: false
                    type: object
                    required:
                      - version
                      - percent
                    properties:
                      version:
                        maxLength: 320
                        type: string
                      percent:
                        minimum: 0
                        maximum: 100
                        type: number
                  warnings:
                    type: array
                    items:
                      type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/shadow:
    get:
      summary: Compare the shadow with the stable version
      tags:
        - admin
      parameters:
        - schema:
            maxLength: 320
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - skill
                  - percent
                  - compared
                  - agreed
                  - agreement
                  - not_run
                  - dropped
                  - stable
                  - candidate
                  - differences
                  - notes
                properties:
                  skill:
                    type: string
                  percent:
                    type: number
                  compared:
                    type: integer
                  agreed:
                    type: integer
                  agreement:
                    anyOf:
                      - type: number
                      - type: "null"
                  not_run:
                    type: integer
                  dropped:
                    type: integer
                  stable:
                    type: object
                    required:
                      - version
                      - errors
                      - error_rate
                      - error_codes
                      - latency_ms
                    properties:
                      version:
                        type: string
                      errors:
                        type: integer
                      error_rate:
                        anyOf:
                          - type: number
                          - type: "null"
                      error_codes:
                        type: object
                      latency_ms:
                        type: object
                  candidate:
                    type: object
                    required:
                      - version
                      - errors
                      - error_rate
                      - error_codes
                      - latency_ms
                    properties:
                      version:
                        type: string
                      errors:
                        type: integer
                      error_rate:
                        anyOf:
                          - type: number
                          - type: "null"
                      error_codes:
                        type: object
                      latency_ms:
                        type: object
                  differences:
                    type: array
                    items:
                      type: object
                      required:
                        - field
                        - count
                        - samples
                      properties:
                        field:
                          type: string
                        count:
                          type: integer
                        samples:
                          type: array
                          items:
                            type: object
                  notes:
                    type: array
                    items:
                      type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/agents/{name}:
    put:
      summary: Make an agent, or resolve an existing agent's pins anew
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - skills
              properties:
                skills:
                  type: object
                  additionalProperties:
                    maxLength: 320
                    type: string
                  maxProperties: 10000
                  examples:
                    - query_order_status: ^1
      parameters:
        - schema:
            pattern: ^[A-Za-z0-9_-]{1,64}$
            type: string
          in: path
          name: name
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - name
                  - pins
                  - created_at
                  - updated_at
                properties:
                  name:
                    type: string
                  pins:
                    additionalProperties:
                      type: object
                      required:
                        - range
                        - version
                        - digest
                        - sub_skills
                      properties:
                        range:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
                        sub_skills:
                          type: array
                          items:
                            type: object
                            required:
                              - id
                              - version
                              - digest
                            properties:
                              id:
                                type: string
                              version:
                                type: string
                              digest:
                                type: string
                    description: By skill id
                    type: object
                    properties: {}
                  created_at:
                    format: date-time
                    type: string
                  updated_at:
                    format: date-time
                    type: string
                  key:
                    description: Shown only once
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    delete:
      summary: Delete an agent and its key
      tags:
        - admin
      parameters:
        - schema:
            pattern: ^[A-Za-z0-9_-]{1,64}$
            type: string
          in: path
          name: name
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - deleted
                properties:
                  deleted:
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    get:
      summary: Show an agent's pins
      tags:
        - admin
      parameters:
        - schema:
            pattern: ^[A-Za-z0-9_-]{1,64}$
            type: string
          in: path
          name: name
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - name
                  - pins
                  - created_at
                  - updated_at
                properties:
                  name:
                    type: string
                  pins:
                    additionalProperties:
                      type: object
                      required:
                        - range
                        - version
                        - digest
                        - sub_skills
                      properties:
                        range:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
                        sub_skills:
                          type: array
                          items:
                            type: object
                            required:
                              - id
                              - version
                              - digest
                            properties:
                              id:
                                type: string
                              version:
                                type: string
                              digest:
                                type: string
                    description: By skill id
                    type: object
                    properties: {}
                  created_at:
                    format: date-time
                    type: string
                  updated_at:
                    format: date-time
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/agents/{name}/rotate:
    post:
      summary: Replace an agent's key
      tags:
        - admin
      parameters:
        - schema:
            pattern: ^[A-Za-z0-9_-]{1,64}$
            type: string
          in: path
          name: name
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - name
                  - pins
                  - created_at
                  - updated_at
                properties:
                  name:
                    type: string
                  pins:
                    additionalProperties:
                      type: object
                      required:
                        - range
                        - version
                        - digest
                        - sub_skills
                      properties:
                        range:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
                        sub_skills:
                          type: array
                          items:
                            type: object
                            required:
                              - id
                              - version
                              - digest
                            properties:
                              id:
                                type: string
                              version:
                                type: string
                              digest:
                                type: string
                    description: By skill id
                    type: object
                    properties: {}
                  created_at:
                    format: date-time
                    type: string
                  updated_at:
                    format: date-time
                    type: string
                  key:
                    description: Shown only once
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/agents:
    get:
      summary: List the agents and their pins
      tags:
        - admin
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - agents
                properties:
                  agents:
                    type: array
                    items:
                      type: object
                      required:
                        - name
                        - pins
                        - created_at
                        - updated_at
                      properties:
                        name:
                          type: string
                        pins:
                          additionalProperties:
                            type: object
                            required:
                              - range
                              - version
                              - digest
                              - sub_skills
                            properties:
                              range:
                                type: string
                              version:
                                type: string
                              digest:
                                type: string
                              sub_skills:
                                type: array
                                items:
                                  type: object
                                  required:
                                    - id
                                    - version
                                    - digest
                                  properties:
                                    id:
                                      type: string
                                    version:
                                      type: string
                                    digest:
                                      type: string
                          description: By skill id
                          type: object
                          properties: {}
                        created_at:
                          format: date-time
                          type: string
                        updated_at:
                          format: date-time
                          type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/usage:
    get:
      summary: List the pinned versions, each with the agents that use it
      tags:
        - admin
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - versions
                properties:
                  versions:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - version
                        - digest
                        - status
                        - agents
                      properties:
                        id:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
                        status:
                          enum:
                            - active
                            - deprecated
                            - revoked
                          type: string
                        agents:
                          type: array
                          items:
                            type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations:
    get:
      summary: The journal of failed calls, newest first
      tags:
        - admin
      parameters:
        - schema:
            minimum: 1
            maximum: 1000
            default: 100
            type: integer
          in: query
          name: limit
          required: false
        - schema:
            pattern: ^\d{1,16}$
            type: string
          in: query
          name: cursor
          required: false
          description: The previous page's `next_cursor`
        - schema:
            maxLength: 40
            type: string
          in: query
          name: since
          required: false
          description: An ISO 8601 time, or a duration such as `24h`
        - schema:
            maxLength: 320
            type: string
          in: query
          name: id
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: skill
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: version
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: code
          required: false
        - schema:
            maxLength: 100
            type: string
          in: query
          name: caller
          required: false
          description: "`local`, `api`, `admin` or `agent:NAME`"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - invocations
                  - next_cursor
                properties:
                  invocations:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - at
                        - skill
                        - caller
                        - error
                      properties:
                        id:
                          type: string
                        at:
                          format: date-time
                          type: string
                        skill:
                          type: string
                        version:
                          type: string
                        caller:
                          type: string
                        error:
                          type: object
                        arguments:
                          description: The text exactly as it was received
                          type: string
                        omitted:
                          enum:
                            - not_recorded
                            - unknown_skill
                            - too_large
                          type: string
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/replay:
    post:
      summary: Run failed calls again on a version, with effects off
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - against
              properties:
                against:
                  maxLength: 320
                  type: string
                limit:
                  minimum: 1
                  maximum: 1000
                  default: 100
                  type: integer
                cursor:
                  pattern: ^\d{1,16}$
                  description: The previous page's `next_cursor`
                  type: string
                since:
                  maxLength: 40
                  description: An ISO 8601 time, or a duration such as `24h`
                  type: string
                id:
                  maxLength: 320
                  type: string
                skill:
                  maxLength: 320
                  type: string
                version:
                  maxLength: 320
                  type: string
                code:
                  maxLength: 320
                  type: string
                caller:
                  maxLength: 100
                  description: "`local`, `api`, `admin` or `agent:NAME`"
                  type: string
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - against
                  - fixed
                  - still_failing
                  - changed
                  - skipped
                  - results
                  - next_cursor
                properties:
                  against:
                    type: string
                  fixed:
                    type: integer
                  still_failing:
                    type: integer
                  changed:
                    type: integer
                  skipped:
                    type: integer
                  results:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - verdict
                        - before
                      properties:
                        id:
                          type: string
                        verdict:
                          enum:
                            - fixed
                            - still_failing
                            - changed
                            - skipped
                          type: string
                        before:
                          type: object
                        after:
                          type: object
                        reason:
                          type: string
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/audit:
    get:
      summary: The audit log, newest first
      tags:
        - admin
      parameters:
        - schema:
            minimum: 1
            maximum: 1000
            default: 100
            type: integer
          in: query
          name: limit
          required: false
        - schema:
            pattern: ^\d{1,16}$
            type: string
          in: query
          name: cursor
          required: false
          description: The previous page's `next_cursor`
        - schema:
            maxLength: 40
            type: string
          in: query
          name: since
          required: false
          description: An ISO 8601 time, or a duration such as `24h`
        - schema:
            maxLength: 320
            type: string
          in: query
          name: action
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: subject
          required: false
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - entries
                  - next_cursor
                properties:
                  entries:
                    type: array
                    items:
                      type: object
                      required:
                        - at
                        - action
                        - subject
                      properties:
                        at:
                          format: date-time
                          type: string
                        action:
                          type: string
                        subject:
                          type: string
                        from:
                          type: string
                        detail:
                          type: object
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews:
    get:
      summary: List the cases in which a model's answer was refused twice, newest first
      tags:
        - admin
      parameters:
        - schema:
            type: string
            enum:
              - open
              - resolved
              - dismissed
          in: query
          name: status
          required: false
        - schema:
            type: string
          in: query
          name: skill
          required: false
        - schema:
            minimum: 1
            maximum: 100
            type: integer
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The previous page's `next_cursor`
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - reviews
                  - next_cursor
                properties:
                  reviews:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - invocation_id
                        - skill
                        - version
                        - status
                        - created_at
                      properties:
                        id:
                          type: string
                        invocation_id:
                          type: string
                        skill:
                          type: string
                        version:
                          type: string
                        status:
                          type: string
                          enum:
                            - open
                            - resolved
                            - dismissed
                        created_at:
                          format: date-time
                          type: string
                        input:
                          type: object
                        answer:
                          description: The model's last answer
                          type: string
                        error:
                          type: object
                          required:
                            - message
                          properties:
                            message:
                              type: string
                        omitted:
                          description: "Why there is no input: `not_recorded` or `too_large`"
                          type: string
                        output: {}
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}:
    get:
      summary: Show a review
      tags:
        - admin
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - id
                  - invocation_id
                  - skill
                  - version
                  - status
                  - created_at
                properties:
                  id:
                    type: string
                  invocation_id:
                    type: string
                  skill:
                    type: string
                  version:
                    type: string
                  status:
                    type: string
                    enum:
                      - open
                      - resolved
                      - dismissed
                  created_at:
                    format: date-time
                    type: string
                  input:
                    type: object
                  answer:
                    description: The model's last answer
                    type: string
                  error:
                    type: object
                    required:
                      - message
                    properties:
                      message:
                        type: string
                  omitted:
                    description: "Why there is no input: `not_recorded` or `too_large`"
                    type: string
                  output: {}
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}/resolve:
    post:
      summary: Resolve a review with the right output, which must pass the skill's
        schema and validator
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - output
              properties:
                output: {}
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - id
                  - invocation_id
                  - skill
                  - version
                  - status
                  - created_at
                properties:
                  id:
                    type: string
                  invocation_id:
                    type: string
                  skill:
                    type: string
                  version:
                    type: string
                  status:
                    type: string
                    enum:
                      - open
                      - resolved
                      - dismissed
                  created_at:
                    format: date-time
                    type: string
                  input:
                    type: object
                  answer:
                    description: The model's last answer
                    type: string
                  error:
                    type: object
                    required:
                      - message
                    properties:
                      message:
                        type: string
                  omitted:
                    description: "Why there is no input: `not_recorded` or `too_large`"
                    type: string
                  output: {}
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}/dismiss:
    post:
      summary: Dismiss a review
      tags:
        - admin
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - id
                  - invocation_id
                  - skill
                  - version
                  - status
                  - created_at
                properties:
                  id:
                    type: string
                  invocation_id:
                    type: string
                  skill:
                    type: string
                  version:
                    type: string
                  status:
                    type: string
                    enum:
                      - open
                      - resolved
                      - dismissed
                  created_at:
                    format: date-time
                    type: string
                  input:
                    type: object
                  answer:
                    description: The model's last answer
                    type: string
                  error:
                    type: object
                    required:
                      - message
                    properties:
                      message:
                        type: string
                  omitted:
                    description: "Why there is no input: `not_recorded` or `too_large`"
                    type: string
                  output: {}
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}/case:
    get:
      summary: A resolved review as a test case
      tags:
        - admin
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - name
                  - input
                  - output
                properties:
                  name:
                    type: string
                  input:
                    type: object
                  output: {}
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /healthz:
    get:
      summary: Liveness
      tags:
        - operations
      security: []
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - status
                properties:
                  status:
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /readyz:
    get:
      summary: Readiness
      tags:
        - operations
      security: []
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - status
                properties:
                  status:
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /metrics:
    get:
      summary: Prometheus metrics
      tags:
        - operations
      responses:
        "200":
          description: Done
          content:
            application/json:
              schema:
                description: Done
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/invoke:
    post:
      summary: Invoke a skill
      tags:
        - invoke
      description: "Also takes multipart/form-data. Honours `Prefer: respond-async`
        and `Idempotency-Key`."
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                input:
                  description: "The arguments: an object, or the JSON text that a model wrote"
                context:
                  type: object
                files:
                  type: object
                  description: Files for the request folder, by relative path
                  additionalProperties:
                    anyOf:
                      - type: string
                      - type: object
                        required:
                          - base64
                        properties:
                          base64:
                            type: string
                files_from:
                  description: An earlier call, whose kept files are put in place
                  type: string
            example:
              input: {}
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "`id`, `id@1.2.0` or `id@RANGE`"
      responses:
        "200":
          description: The skill's result
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Result"
        "202":
          description: Accepted as a job; see `Location`
          content:
            application/json:
              schema:
                description: Accepted as a job; see `Location`
                type: object
                required:
                  - id
                  - status
                properties:
                  id:
                    type: string
                  status:
                    type: string
        default:
          description: What went wrong, and what to do next
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
servers:
  - url: /
security:
  - key: []
tags:
  - name: skills
    description: One operation for each skill that your key may call
  - name: invoke
  - name: catalog
