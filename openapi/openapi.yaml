openapi: 3.1.0
info:
  title: skillhost
  version: 1.0.0
  description: List, describe and run skills for AI agents.
components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
      description: A key, or an OAuth access token
  schemas:
    ErrorAnswer:
      description: The error, and the recommended action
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
                UNAUTHORIZED, NOT_FOUND, CONFLICT, TOO_LARGE, CANCELLED,
                APPROVAL_REQUIRED, APPROVAL_DENIED, APPROVAL_EXPIRED, or a
                custom code defined by the skill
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
              additionalProperties: true
              description: The error of the step that failed
              type: object
              properties: {}
            outcome_unknown:
              description: True if the side effects may or may not have happened
              type: boolean
            effects:
              description: The skills and requests with side effects that the call started
              type: array
              items:
                type: object
                required:
                  - outcome
                properties:
                  skill:
                    type: string
                  method:
                    type: string
                  host:
                    type: string
                  outcome:
                    enum:
                      - succeeded
                      - refused
                      - unknown
                    type: string
                  count:
                    type: integer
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
        links:
          description: The URLs of other pages, such as `next`
          type: object
          additionalProperties:
            type: string
        model_output:
          description: A short form of `data` for a model's context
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
      operationId: listSkills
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
            maxLength: 200
            type: string
          in: query
          name: search
          required: false
          description: Words that must all be in the id, summary or tags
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
          description: The `next_cursor` from the previous page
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    post:
      operationId: publish
      summary: Publish a skill or a pack from a .tar.gz or .zip archive
      tags:
        - admin
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema: {}
          application/gzip:
            schema:
              format: binary
          application/zip:
            schema:
              format: binary
          multipart/form-data:
            schema:
              type: object
              required:
                - archive
              properties:
                archive:
                  format: binary
                  type: string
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
                          description: The version that the id resolves to when no version is given
                          anyOf:
                            - type: string
                            - type: "null"
                  pack:
                    type: string
                  warnings:
                    description: Lint warnings
                    type: array
                    items:
                      type: object
                      required:
                        - severity
                        - file
                        - message
                        - rule
                        - fix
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
                        rule:
                          type: string
                        fix:
                          type: string
                  cases:
                    description: The test cases, each passed or skipped
                    type: array
                    items:
                      additionalProperties: true
                      type: object
                      required:
                        - skill
                        - name
                        - status
                      properties:
                        skill:
                          type: string
                        name:
                          type: string
                        status:
                          type: string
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
                          description: The version that the id resolves to when no version is given
                          anyOf:
                            - type: string
                            - type: "null"
                  pack:
                    type: string
                  warnings:
                    description: Lint warnings
                    type: array
                    items:
                      type: object
                      required:
                        - severity
                        - file
                        - message
                        - rule
                        - fix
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
                        rule:
                          type: string
                        fix:
                          type: string
                  cases:
                    description: The test cases, each passed or skipped
                    type: array
                    items:
                      additionalProperties: true
                      type: object
                      required:
                        - skill
                        - name
                        - status
                      properties:
                        skill:
                          type: string
                        name:
                          type: string
                        status:
                          type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}:
    get:
      operationId: describeSkill
      summary: Describe a skill
      tags:
        - catalog
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "A skill reference: `id`, `id@1.2.0` or `id@RANGE`"
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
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
                  - status
                  - kind
                  - description
                  - tags
                  - input_schema
                  - examples
                  - routing_keywords
                  - timeout_ms
                  - mode
                  - isolation
                  - idempotent
                  - has_effects
                  - may_need_approval
                  - permissions
                properties:
                  id:
                    type: string
                  version:
                    type: string
                  digest:
                    description: SHA-256 of the version's files
                    type: string
                  status:
                    enum:
                      - active
                      - deprecated
                      - revoked
                    type: string
                  reason:
                    type: string
                  kind:
                    type: string
                  description:
                    type: string
                  tags:
                    type: array
                    items:
                      type: string
                  input_schema:
                    type: object
                    additionalProperties: true
                  output_schema:
                    type: object
                    additionalProperties: true
                  examples:
                    type: array
                    items:
                      anyOf:
                        - type: string
                        - type: object
                          required:
                            - input
                          properties:
                            input: {}
                  routing_keywords:
                    type: array
                    items:
                      type: string
                  instructions:
                    description: The body of SKILL.md
                    type: string
                  diagram:
                    description: A workflow's steps, as a Mermaid flowchart
                    type: string
                  timeout_ms:
                    type: number
                  mode:
                    type: string
                  isolation:
                    type: string
                  idempotent:
                    type: boolean
                  has_effects:
                    type: boolean
                  may_need_approval:
                    type: boolean
                  permissions:
                    type: object
                    required:
                      - read
                      - write
                      - network
                      - model
                      - browser
                    properties:
                      read:
                        type: boolean
                      write:
                        type: boolean
                      network:
                        type: boolean
                      model:
                        type: boolean
                      browser:
                        type: boolean
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/definition:
    get:
      operationId: inspectSkill
      summary: Describe any skill, internal ones too, with the paths, hosts and names
        in its permissions
      tags:
        - admin
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "A skill reference: `id`, `id@1.2.0` or `id@RANGE`"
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
                  - status
                  - kind
                  - description
                  - tags
                  - input_schema
                  - examples
                  - routing_keywords
                  - timeout_ms
                  - mode
                  - isolation
                  - idempotent
                  - has_effects
                  - may_need_approval
                  - permissions
                  - internal
                  - grants
                properties:
                  id:
                    type: string
                  version:
                    type: string
                  digest:
                    description: SHA-256 of the version's files
                    type: string
                  status:
                    enum:
                      - active
                      - deprecated
                      - revoked
                    type: string
                  reason:
                    type: string
                  kind:
                    type: string
                  description:
                    type: string
                  tags:
                    type: array
                    items:
                      type: string
                  input_schema:
                    type: object
                    additionalProperties: true
                  output_schema:
                    type: object
                    additionalProperties: true
                  examples:
                    type: array
                    items:
                      anyOf:
                        - type: string
                        - type: object
                          required:
                            - input
                          properties:
                            input: {}
                  routing_keywords:
                    type: array
                    items:
                      type: string
                  instructions:
                    description: The body of SKILL.md
                    type: string
                  diagram:
                    description: A workflow's steps, as a Mermaid flowchart
                    type: string
                  timeout_ms:
                    type: number
                  mode:
                    type: string
                  isolation:
                    type: string
                  idempotent:
                    type: boolean
                  has_effects:
                    type: boolean
                  may_need_approval:
                    type: boolean
                  permissions:
                    type: object
                    required:
                      - read
                      - write
                      - network
                      - model
                      - browser
                    properties:
                      read:
                        type: boolean
                      write:
                        type: boolean
                      network:
                        type: boolean
                      model:
                        type: boolean
                      browser:
                        type: boolean
                  internal:
                    type: boolean
                  grants:
                    type: object
                    required:
                      - read
                      - write
                      - network
                      - env
                      - secrets
                      - skills
                    properties:
                      read:
                        type: array
                        items:
                          type: string
                      write:
                        type: array
                        items:
                          type: string
                      network:
                        anyOf:
                          - type: boolean
                            enum:
                              - true
                          - type: array
                            items:
                              type: object
                              required:
                                - host
                                - methods
                              properties:
                                host:
                                  type: string
                                methods:
                                  type: array
                                  items:
                                    type: string
                      env:
                        type: array
                        items:
                          type: string
                      secrets:
                        type: array
                        items:
                          type: string
                      skills:
                        type: array
                        items:
                          type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/versions:
    get:
      operationId: listVersions
      summary: List a skill's versions, highest first
      tags:
        - catalog
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "A skill reference: `id`, `id@1.2.0` or `id@RANGE`"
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
                        - status
                      properties:
                        version:
                          type: string
                        digest:
                          description: SHA-256 of the version's files
                          type: string
                        status:
                          enum:
                            - active
                            - deprecated
                            - revoked
                          type: string
                        reason:
                          type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/files/{path}:
    get:
      operationId: readSkillFile
      summary: Read a file of a SKILL.md skill
      tags:
        - catalog
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "A skill reference: `id`, `id@1.2.0` or `id@RANGE`"
        - schema:
            type: string
          in: path
          name: path
          required: true
          description: The file's path in the skill's folder
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
      responses:
        "200":
          description: The file's content
          content:
            text/plain:
              schema:
                description: The file's content
                type: string
            application/octet-stream:
              schema:
                description: The file's content
                type: string
        default:
          description: The error, and the recommended action
          content:
            text/plain:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
            application/octet-stream:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/route:
    post:
      operationId: searchSkills
      summary: Search for skills that match a request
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
                  description: The number of matches to return, capped at 100
                  type: integer
            example:
              query: Where is my parcel?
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
                          description: Greater than 1 if a routing keyword matched, otherwise less than 1
                          type: number
                        reason:
                          type: string
                  confident:
                    description: True if the first match fits, and clearly better than the second
                    type: boolean
                  notice:
                    description: Why embeddings or the model could not be used
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/check:
    post:
      operationId: checkOutput
      summary: Validate an output from your own model against the skill's schema and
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
                  description: The arguments, as an object or as the JSON string that a model
                    generated
                output: {}
            example:
              output: example
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "A skill reference: `id`, `id@1.2.0` or `id@RANGE`"
        - schema:
            type: string
          in: header
          name: X-Skill-Context
          required: false
          description: A JSON object for `ctx.context`. Its keys win over the body's
        - schema:
            type: string
          in: header
          name: X-Skill-Secrets
          required: false
          description: Credentials for this call, as a JSON object of strings
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/extract:
    post:
      operationId: extractArguments
      summary: Extract a skill's arguments from a user's message, without invoking the
        skill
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
            example:
              text: example
      parameters:
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "A skill reference: `id`, `id@1.2.0` or `id@RANGE`"
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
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
                    additionalProperties: true
                  missing:
                    description: Required parameters that were not found in the text
                    type: array
                    items:
                      type: string
                  question:
                    description: A follow-up question for the user, or null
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
                    description: "`rules` if no model is configured"
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/dispatch:
    post:
      operationId: dispatch
      summary: Find the skill for a user's message, extract its arguments, and run it
        if it has no effects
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
                  minLength: 1
                  maxLength: 16384
                  examples:
                    - Where is my order 2026010100000000001?
                  type: string
                context:
                  type: object
                  additionalProperties: true
                secrets:
                  description: Credentials for this call, as an object of strings. They are never
                    stored in clear
            example:
              text: Where is my order 2026010100000000001?
      parameters:
        - schema:
            type: string
          in: header
          name: X-Skill-Context
          required: false
          description: A JSON object for `ctx.context`. Its keys win over the body's
        - schema:
            type: string
          in: header
          name: X-Skill-Secrets
          required: false
          description: Credentials for this call, as a JSON object of strings
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - outcome
                  - matches
                properties:
                  outcome:
                    enum:
                      - ran
                      - ask
                      - confirm
                      - none
                    type: string
                  skill:
                    type: string
                  input:
                    type: object
                    additionalProperties: true
                  result:
                    description: "What invoking the skill returned: its result or failure, or a job"
                  question:
                    description: What to ask the user
                    type: string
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
                          description: Greater than 1 if a routing keyword matched, otherwise less than 1
                          type: number
                        reason:
                          type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/tools:
    get:
      operationId: listTools
      summary: List the skills as tools in a model provider's format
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
          description: Return schemas for the provider's strict mode
        - schema:
            type: boolean
          in: query
          name: meta
          required: false
          description: Return four tools that list, search, describe and invoke skills,
            instead of one tool per skill
        - schema:
            type: boolean
          in: query
          name: results
          required: false
          description: Include `get_result`. By default it is included only if the list
            has an asynchronous skill
        - schema:
            type: boolean
          in: query
          name: workspaces
          required: false
          description: False leaves out the workspace tools and their instructions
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
          description: Only skills that match this query, best match first
        - schema:
            minimum: 1
            maximum: 50
            type: integer
          in: query
          name: limit
          required: false
          description: The maximum number of matches for `query`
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
                      additionalProperties: true
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/tool-calls:
    post:
      operationId: runToolCalls
      summary: Run a model's tool calls in parallel
      tags:
        - tools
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
                  description: The tool calls, exactly as the provider returned them
                  type: array
                  items: {}
                workspace:
                  minLength: 1
                  description: The workspace for every call. It also enables the providers' own
                    shell and editor tools
                  type: string
                context:
                  type: object
                  additionalProperties: true
                secrets:
                  description: Credentials for this call, as an object of strings. They are never
                    stored in clear
            example:
              calls:
                - example
      parameters:
        - schema:
            type: string
          in: header
          name: Idempotency-Key
          required: false
          description: A repeat with the same key gets the first result, and runs nothing
        - schema:
            type: string
          in: header
          name: X-Skill-Context
          required: false
          description: A JSON object for `ctx.context`. Its keys win over the body's
        - schema:
            type: string
          in: header
          name: X-Skill-Secrets
          required: false
          description: Credentials for this call, as a JSON object of strings
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
      responses:
        "200":
          description: The messages to append to the conversation
          content:
            application/json:
              schema:
                description: The messages to append to the conversation
                type: object
                required:
                  - messages
                properties:
                  messages:
                    type: array
                    items:
                      type: object
                      additionalProperties: true
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/prompt:
    get:
      operationId: getSystemPrompt
      summary: Get a system prompt with the skill index and instructions for handling
        errors
      tags:
        - tools
      parameters:
        - schema:
            type: boolean
          in: query
          name: workspaces
          required: false
          description: False leaves out the workspace tools and their instructions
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
          description: Only skills that match this query, best match first
        - schema:
            minimum: 1
            maximum: 50
            type: integer
          in: query
          name: limit
          required: false
          description: The maximum number of matches for `query`
      responses:
        "200":
          description: The prompt
          content:
            text/plain:
              schema:
                type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations/{id}:
    get:
      operationId: getInvocation
      summary: Get a job's status, and its result if it has finished
      tags:
        - invocations
      parameters:
        - schema:
            pattern: ^\d{1,9}(\.\d+)?(ms|s)?$
            type: string
          in: query
          name: wait
          required: false
          description: Seconds to wait for the job to finish, capped at 60
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The job. A finished job also has all the fields of a result
          content:
            application/json:
              schema:
                description: The job. A finished job also has all the fields of a result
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
                  success:
                    type: boolean
                  data: {}
                  execution_ms:
                    type: number
                  links:
                    description: The URLs of other pages, such as `next`
                    type: object
                    additionalProperties:
                      type: string
                  model_output:
                    description: A short form of `data` for a model's context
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
                          PERMISSION_DENIED, RESOURCE_EXCEEDED,
                          UNEXPECTED_ERROR, UNAUTHORIZED, NOT_FOUND, CONFLICT,
                          TOO_LARGE, CANCELLED, APPROVAL_REQUIRED,
                          APPROVAL_DENIED, APPROVAL_EXPIRED, or a custom code
                          defined by the skill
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
                        additionalProperties: true
                        description: The error of the step that failed
                        type: object
                        properties: {}
                      outcome_unknown:
                        description: True if the side effects may or may not have happened
                        type: boolean
                      effects:
                        description: The skills and requests with side effects that the call started
                        type: array
                        items:
                          type: object
                          required:
                            - outcome
                          properties:
                            skill:
                              type: string
                            method:
                              type: string
                            host:
                              type: string
                            outcome:
                              enum:
                                - succeeded
                                - refused
                                - unknown
                              type: string
                            count:
                              type: integer
                  status:
                    enum:
                      - queued
                      - running
                      - waiting
                      - succeeded
                      - failed
                      - cancelled
                    type: string
                  approval:
                    type: object
                    required:
                      - id
                      - url
                      - expires_at
                    properties:
                      id:
                        type: string
                      url:
                        description: The approval's page in the console
                        type: string
                      expires_at:
                        format: date-time
                        type: string
                  paused:
                    description: It stays queued until an operator resumes it
                    type: boolean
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    delete:
      operationId: cancelInvocation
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
          description: The job. A finished job also has all the fields of a result
          content:
            application/json:
              schema:
                description: The job. A finished job also has all the fields of a result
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
                  success:
                    type: boolean
                  data: {}
                  execution_ms:
                    type: number
                  links:
                    description: The URLs of other pages, such as `next`
                    type: object
                    additionalProperties:
                      type: string
                  model_output:
                    description: A short form of `data` for a model's context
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
                          PERMISSION_DENIED, RESOURCE_EXCEEDED,
                          UNEXPECTED_ERROR, UNAUTHORIZED, NOT_FOUND, CONFLICT,
                          TOO_LARGE, CANCELLED, APPROVAL_REQUIRED,
                          APPROVAL_DENIED, APPROVAL_EXPIRED, or a custom code
                          defined by the skill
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
                        additionalProperties: true
                        description: The error of the step that failed
                        type: object
                        properties: {}
                      outcome_unknown:
                        description: True if the side effects may or may not have happened
                        type: boolean
                      effects:
                        description: The skills and requests with side effects that the call started
                        type: array
                        items:
                          type: object
                          required:
                            - outcome
                          properties:
                            skill:
                              type: string
                            method:
                              type: string
                            host:
                              type: string
                            outcome:
                              enum:
                                - succeeded
                                - refused
                                - unknown
                              type: string
                            count:
                              type: integer
                  status:
                    enum:
                      - queued
                      - running
                      - waiting
                      - succeeded
                      - failed
                      - cancelled
                    type: string
                  approval:
                    type: object
                    required:
                      - id
                      - url
                      - expires_at
                    properties:
                      id:
                        type: string
                      url:
                        description: The approval's page in the console
                        type: string
                      expires_at:
                        format: date-time
                        type: string
                  paused:
                    description: It stays queued until an operator resumes it
                    type: boolean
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations/{id}/events:
    get:
      operationId: streamInvocationEvents
      summary: Stream a job's progress and logs
      tags:
        - invocations
      description: "Server-sent events: `status`, `progress`, `log`, and finally `result`."
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: header
          name: Last-Event-ID
          required: false
          description: Resume after this event
      responses:
        "200":
          description: The event stream
          content:
            text/event-stream:
              schema:
                description: The event stream
                type: string
        default:
          description: The error, and the recommended action
          content:
            text/event-stream:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations/{id}/files/{path}:
    get:
      operationId: downloadOutputFile
      summary: Download an output file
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
          description: The error, and the recommended action
          content:
            application/octet-stream:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /mcp:
    post:
      operationId: sendMcpMessage
      summary: MCP over Streamable HTTP
      tags:
        - tools
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required:
                - jsonrpc
                - method
              properties:
                jsonrpc:
                  type: string
                  enum:
                    - "2.0"
                id:
                  anyOf:
                    - type: string
                    - type: integer
                method:
                  type: string
                params:
                  type: object
                  additionalProperties: true
            example:
              jsonrpc: "2.0"
              id: 1
              method: tools/list
      parameters:
        - schema:
            type: boolean
          in: query
          name: meta
          required: false
          description: List four tools that list, search, describe and invoke skills,
            instead of one tool per skill
        - schema:
            type: boolean
          in: query
          name: results
          required: false
          description: Include `get_result` in the tool list
        - schema:
            type: boolean
          in: query
          name: workspaces
          required: false
          description: False leaves out the workspace tools
        - schema:
            type: string
          in: query
          name: tag
          required: false
          description: List only skills with this tag
        - schema:
            type: boolean
          in: query
          name: structured
          required: false
          description: Send output schemas and `structuredContent`
        - schema:
            type: boolean
          in: query
          name: portable
          required: false
          description: False lists input schemas as they were written
        - schema:
            type: string
          in: header
          name: Idempotency-Key
          required: false
          description: A repeat with the same key gets the first result, and runs nothing
        - schema:
            type: string
          in: header
          name: X-Skill-Context
          required: false
          description: A JSON object for `ctx.context`. Its keys win over the body's
        - schema:
            type: string
          in: header
          name: X-Skill-Secrets
          required: false
          description: Credentials for this call, as a JSON object of strings
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
      responses:
        "200":
          description: A JSON-RPC response, or an event stream that ends with one
          content:
            application/json:
              schema:
                description: A JSON-RPC response, or an event stream that ends with one
                type: object
                required:
                  - jsonrpc
                properties:
                  jsonrpc:
                    type: string
                    enum:
                      - "2.0"
                  id:
                    anyOf:
                      - type: string
                      - type: integer
                  result:
                    type: object
                    additionalProperties: true
                  error:
                    type: object
                    additionalProperties: true
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/problems:
    get:
      operationId: listProblems
      summary: List load errors, and folders that differ from their pinned or
        published versions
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}/deprecate:
    post:
      operationId: deprecateVersion
      summary: Deprecate a version. It can still be called
      tags:
        - admin
      requestBody:
        required: false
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
            example: {}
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}/revoke:
    post:
      operationId: revokeVersion
      summary: Revoke a version for all callers, including agents that pin it
      tags:
        - admin
      requestBody:
        required: false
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
            example: {}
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}/reinstate:
    post:
      operationId: reinstateVersion
      summary: Undo a deprecation or revocation
      tags:
        - admin
      requestBody:
        required: false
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
            example: {}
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/versions/{version}:
    delete:
      operationId: removeVersion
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/packs:
    get:
      operationId: listPacks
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/packs/{name}:
    delete:
      operationId: removePack
      summary: Remove a pack atomically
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/release:
    put:
      operationId: setRelease
      summary: Set a skill's stable version, canary and shadow
      tags:
        - admin
      requestBody:
        required: false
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
                if_revision:
                  minimum: 0
                  description: Fail with `CONFLICT` unless the release has this `revision`
                  type: integer
            example: {}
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
                  - revision
                properties:
                  skill:
                    type: string
                  revision:
                    type: integer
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    get:
      operationId: getRelease
      summary: Get a skill's release, its history, and the agents that use each version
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
          description: The `next_cursor` from the previous page
        - schema:
            maxLength: 40
            type: string
          in: query
          name: since
          required: false
          description: Only entries since this ISO 8601 time, or within a duration such as
            `24h`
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
                  - revision
                  - previous
                  - versions
                  - history
                  - next_cursor
                properties:
                  skill:
                    type: string
                  revision:
                    type: integer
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/releases:
    get:
      operationId: listReleases
      summary: List the skills that have a release or a published version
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
                  - releases
                properties:
                  releases:
                    type: array
                    items:
                      type: object
                      required:
                        - skill
                        - unreleased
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
                        unreleased:
                          type: array
                          items:
                            type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/rollback:
    post:
      operationId: rollBack
      summary: End the canary and shadow or, if there are none, restore the previous
        stable version
      tags:
        - admin
      requestBody:
        required: false
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                if_revision:
                  minimum: 0
                  description: Fail with `CONFLICT` unless the release has this `revision`
                  type: integer
            example: {}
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
                  - revision
                properties:
                  skill:
                    type: string
                  revision:
                    type: integer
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
                  withdrawn:
                    type: object
                    required:
                      - version
                    properties:
                      version:
                        type: string
                      jobs:
                        description: The accepted jobs that will still run this version
                        type: integer
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{id}/shadow:
    get:
      operationId: getShadowReport
      summary: Compare the shadow version with the stable version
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
                        additionalProperties: true
                      latency_ms:
                        type: object
                        required:
                          - p50
                          - p95
                          - p99
                        properties:
                          p50:
                            anyOf:
                              - type: number
                              - type: "null"
                          p95:
                            anyOf:
                              - type: number
                              - type: "null"
                          p99:
                            anyOf:
                              - type: number
                              - type: "null"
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
                        additionalProperties: true
                      latency_ms:
                        type: object
                        required:
                          - p50
                          - p95
                          - p99
                        properties:
                          p50:
                            anyOf:
                              - type: number
                              - type: "null"
                          p95:
                            anyOf:
                              - type: number
                              - type: "null"
                          p99:
                            anyOf:
                              - type: number
                              - type: "null"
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
                            required:
                              - id
                              - input
                            properties:
                              id:
                                type: string
                              input:
                                type: string
                              stable: {}
                              candidate: {}
                  notes:
                    type: array
                    items:
                      type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/agents/{name}:
    put:
      operationId: putAgent
      summary: Create an agent, or resolve an existing agent's pinned versions again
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
                workspaces:
                  description: Let it use workspaces
                  type: boolean
            example:
              skills:
                query_order_status: ^1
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
                  - workspaces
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
                    description: Pinned versions, keyed by skill id
                    type: object
                    properties: {}
                  workspaces:
                    type: boolean
                  created_at:
                    format: date-time
                    type: string
                  updated_at:
                    format: date-time
                    type: string
                  key:
                    description: The agent API key. It is returned only once
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    delete:
      operationId: deleteAgent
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    get:
      operationId: getAgent
      summary: Get an agent's pinned versions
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
                  - workspaces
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
                    description: Pinned versions, keyed by skill id
                    type: object
                    properties: {}
                  workspaces:
                    type: boolean
                  created_at:
                    format: date-time
                    type: string
                  updated_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/agents/{name}/rotate:
    post:
      operationId: rotateAgentKey
      summary: Rotate an agent's key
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
                  - workspaces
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
                    description: Pinned versions, keyed by skill id
                    type: object
                    properties: {}
                  workspaces:
                    type: boolean
                  created_at:
                    format: date-time
                    type: string
                  updated_at:
                    format: date-time
                    type: string
                  key:
                    description: The agent API key. It is returned only once
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/agents:
    get:
      operationId: listAgents
      summary: List agents and their pinned versions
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
                        - workspaces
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
                          description: Pinned versions, keyed by skill id
                          type: object
                          properties: {}
                        workspaces:
                          type: boolean
                        created_at:
                          format: date-time
                          type: string
                        updated_at:
                          format: date-time
                          type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/usage:
    get:
      operationId: listVersionUsage
      summary: List pinned versions and the agents that use them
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/invocations:
    get:
      operationId: listFailedCalls
      summary: List failed calls from the journal, newest first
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
          description: The `next_cursor` from the previous page
        - schema:
            maxLength: 40
            type: string
          in: query
          name: since
          required: false
          description: Only entries since this ISO 8601 time, or within a duration such as
            `24h`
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
            maxLength: 1000
            type: string
          in: query
          name: caller
          required: false
          description: "`local`, `api`, `admin`, `agent:NAME`, `key:NAME` or `user:SUB`"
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
                          required:
                            - code
                            - action
                            - message
                          properties:
                            code:
                              description: SKILL_NOT_FOUND, INVALID_PARAMS, EXEC_FAILED, SUB_SKILL_FAILED,
                                INVALID_OUTPUT, TIMEOUT, OVERLOADED,
                                UNAVAILABLE, PERMISSION_DENIED,
                                RESOURCE_EXCEEDED, UNEXPECTED_ERROR,
                                UNAUTHORIZED, NOT_FOUND, CONFLICT, TOO_LARGE,
                                CANCELLED, APPROVAL_REQUIRED, APPROVAL_DENIED,
                                APPROVAL_EXPIRED, or a custom code defined by
                                the skill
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
                              additionalProperties: true
                              description: The error of the step that failed
                              type: object
                              properties: {}
                            outcome_unknown:
                              description: True if the side effects may or may not have happened
                              type: boolean
                            effects:
                              description: The skills and requests with side effects that the call started
                              type: array
                              items:
                                type: object
                                required:
                                  - outcome
                                properties:
                                  skill:
                                    type: string
                                  method:
                                    type: string
                                  host:
                                    type: string
                                  outcome:
                                    enum:
                                      - succeeded
                                      - refused
                                      - unknown
                                    type: string
                                  count:
                                    type: integer
                        stack:
                          type: string
                        logs:
                          type: array
                          items:
                            type: object
                            required:
                              - at_ms
                              - level
                              - message
                            properties:
                              at_ms:
                                type: number
                              level:
                                type: string
                              message:
                                type: string
                        arguments:
                          description: The arguments as they were received, without credentials
                          type: string
                        redacted:
                          description: Where credentials were removed
                          type: array
                          items:
                            type: string
                        had_secrets:
                          type: boolean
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/replay:
    post:
      operationId: replayCalls
      summary: Replay failed calls against a version, with side effects disabled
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
                  description: The `next_cursor` from the previous page
                  type: string
                since:
                  maxLength: 40
                  description: Only entries since this ISO 8601 time, or within a duration such as
                    `24h`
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
                  maxLength: 1000
                  description: "`local`, `api`, `admin`, `agent:NAME`, `key:NAME` or `user:SUB`"
                  type: string
            example:
              against: example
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
                          required:
                            - error
                          properties:
                            version:
                              type: string
                            error:
                              type: object
                              required:
                                - code
                                - action
                                - message
                              properties:
                                code:
                                  description: SKILL_NOT_FOUND, INVALID_PARAMS, EXEC_FAILED, SUB_SKILL_FAILED,
                                    INVALID_OUTPUT, TIMEOUT, OVERLOADED,
                                    UNAVAILABLE, PERMISSION_DENIED,
                                    RESOURCE_EXCEEDED, UNEXPECTED_ERROR,
                                    UNAUTHORIZED, NOT_FOUND, CONFLICT,
                                    TOO_LARGE, CANCELLED, APPROVAL_REQUIRED,
                                    APPROVAL_DENIED, APPROVAL_EXPIRED, or a
                                    custom code defined by the skill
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
                                  additionalProperties: true
                                  description: The error of the step that failed
                                  type: object
                                  properties: {}
                                outcome_unknown:
                                  description: True if the side effects may or may not have happened
                                  type: boolean
                                effects:
                                  description: The skills and requests with side effects that the call started
                                  type: array
                                  items:
                                    type: object
                                    required:
                                      - outcome
                                    properties:
                                      skill:
                                        type: string
                                      method:
                                        type: string
                                      host:
                                        type: string
                                      outcome:
                                        enum:
                                          - succeeded
                                          - refused
                                          - unknown
                                        type: string
                                      count:
                                        type: integer
                        after:
                          type: object
                          properties:
                            data: {}
                            error:
                              type: object
                              required:
                                - code
                                - action
                                - message
                              properties:
                                code:
                                  description: SKILL_NOT_FOUND, INVALID_PARAMS, EXEC_FAILED, SUB_SKILL_FAILED,
                                    INVALID_OUTPUT, TIMEOUT, OVERLOADED,
                                    UNAVAILABLE, PERMISSION_DENIED,
                                    RESOURCE_EXCEEDED, UNEXPECTED_ERROR,
                                    UNAUTHORIZED, NOT_FOUND, CONFLICT,
                                    TOO_LARGE, CANCELLED, APPROVAL_REQUIRED,
                                    APPROVAL_DENIED, APPROVAL_EXPIRED, or a
                                    custom code defined by the skill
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
                                  additionalProperties: true
                                  description: The error of the step that failed
                                  type: object
                                  properties: {}
                                outcome_unknown:
                                  description: True if the side effects may or may not have happened
                                  type: boolean
                                effects:
                                  description: The skills and requests with side effects that the call started
                                  type: array
                                  items:
                                    type: object
                                    required:
                                      - outcome
                                    properties:
                                      skill:
                                        type: string
                                      method:
                                        type: string
                                      host:
                                        type: string
                                      outcome:
                                        enum:
                                          - succeeded
                                          - refused
                                          - unknown
                                        type: string
                                      count:
                                        type: integer
                        reason:
                          type: string
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/audit:
    get:
      operationId: listAuditEntries
      summary: List audit log entries, newest first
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
          description: The `next_cursor` from the previous page
        - schema:
            maxLength: 40
            type: string
          in: query
          name: since
          required: false
          description: Only entries since this ISO 8601 time, or within a duration such as
            `24h`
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
                        who:
                          description: "`admin`, `key:NAME`, `user:SUB` or `system`"
                          type: string
                        email:
                          type: string
                        from:
                          type: string
                        detail:
                          type: object
                          additionalProperties: true
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews:
    get:
      operationId: listReviews
      summary: List reviews of model outputs that failed validation twice, newest first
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
          description: The `next_cursor` from the previous page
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
                          additionalProperties: true
                        answer:
                          description: The model's last response
                          type: string
                        error:
                          type: object
                          required:
                            - message
                          properties:
                            message:
                              type: string
                        omitted:
                          description: "Why `input` is missing: `not_recorded` or `too_large`"
                          type: string
                        output: {}
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}:
    get:
      operationId: getReview
      summary: Get a review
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
                    additionalProperties: true
                  answer:
                    description: The model's last response
                    type: string
                  error:
                    type: object
                    required:
                      - message
                    properties:
                      message:
                        type: string
                  omitted:
                    description: "Why `input` is missing: `not_recorded` or `too_large`"
                    type: string
                  output: {}
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}/resolve:
    post:
      operationId: resolveReview
      summary: Resolve a review with the correct output, which must pass the skill's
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
            example:
              output: example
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
                    additionalProperties: true
                  answer:
                    description: The model's last response
                    type: string
                  error:
                    type: object
                    required:
                      - message
                    properties:
                      message:
                        type: string
                  omitted:
                    description: "Why `input` is missing: `not_recorded` or `too_large`"
                    type: string
                  output: {}
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}/dismiss:
    post:
      operationId: dismissReview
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
                    additionalProperties: true
                  answer:
                    description: The model's last response
                    type: string
                  error:
                    type: object
                    required:
                      - message
                    properties:
                      message:
                        type: string
                  omitted:
                    description: "Why `input` is missing: `not_recorded` or `too_large`"
                    type: string
                  output: {}
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reviews/{id}/case:
    get:
      operationId: exportReview
      summary: Export a resolved review as a test case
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
                    additionalProperties: true
                  output: {}
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/jobs:
    get:
      operationId: listJobs
      summary: List jobs, newest first
      tags:
        - admin
      parameters:
        - schema:
            type: string
            enum:
              - queued
              - running
              - waiting
              - succeeded
              - failed
              - cancelled
          in: query
          name: status
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: skill
          required: false
        - schema:
            type: string
          in: query
          name: caller
          required: false
          description: As in the log, such as `api` or `agent:NAME`
        - schema:
            pattern: ^[\w-]+@[\w.+-]+$
            type: string
          in: query
          name: uses
          required: false
          description: "`ID@VERSION`: the job's own version, or one that an unfinished job
            can call"
        - schema:
            minimum: 1
            maximum: 1000
            default: 100
            type: integer
          in: query
          name: limit
          required: false
        - schema:
            pattern: ^\d{1,15}-\w{1,64}$
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` from the previous page
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - jobs
                  - next_cursor
                properties:
                  jobs:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - skill
                        - version
                        - caller
                        - status
                        - created_at
                      properties:
                        id:
                          type: string
                        skill:
                          type: string
                        version:
                          type: string
                        caller:
                          type: string
                        status:
                          type: string
                          enum:
                            - queued
                            - running
                            - waiting
                            - succeeded
                            - failed
                            - cancelled
                        paused:
                          type: boolean
                        created_at:
                          format: date-time
                          type: string
                        started_at:
                          format: date-time
                          type: string
                        finished_at:
                          format: date-time
                          type: string
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/jobs/cancel:
    post:
      operationId: cancelJobs
      summary: Cancel unfinished jobs
      tags:
        - admin
      description: The filters may be in the query or in the body. With none, it
        applies to every job.
      requestBody:
        required: false
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                status:
                  type: string
                  enum:
                    - queued
                    - running
                    - waiting
                    - succeeded
                    - failed
                    - cancelled
                skill:
                  maxLength: 320
                  type: string
                caller:
                  description: As in the log, such as `api` or `agent:NAME`
                  type: string
                uses:
                  pattern: ^[\w-]+@[\w.+-]+$
                  description: "`ID@VERSION`: the job's own version, or one that an unfinished job
                    can call"
                  type: string
            example: {}
      parameters:
        - schema:
            type: string
            enum:
              - queued
              - running
              - waiting
              - succeeded
              - failed
              - cancelled
          in: query
          name: status
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: skill
          required: false
        - schema:
            type: string
          in: query
          name: caller
          required: false
          description: As in the log, such as `api` or `agent:NAME`
        - schema:
            pattern: ^[\w-]+@[\w.+-]+$
            type: string
          in: query
          name: uses
          required: false
          description: "`ID@VERSION`: the job's own version, or one that an unfinished job
            can call"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - cancelled
                properties:
                  cancelled:
                    type: integer
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/jobs/pause:
    post:
      operationId: pauseJobs
      summary: Keep unfinished jobs from starting
      tags:
        - admin
      description: The filters may be in the query or in the body. With none, it
        applies to every job.
      requestBody:
        required: false
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                status:
                  type: string
                  enum:
                    - queued
                    - running
                    - waiting
                    - succeeded
                    - failed
                    - cancelled
                skill:
                  maxLength: 320
                  type: string
                caller:
                  description: As in the log, such as `api` or `agent:NAME`
                  type: string
                uses:
                  pattern: ^[\w-]+@[\w.+-]+$
                  description: "`ID@VERSION`: the job's own version, or one that an unfinished job
                    can call"
                  type: string
            example: {}
      parameters:
        - schema:
            type: string
            enum:
              - queued
              - running
              - waiting
              - succeeded
              - failed
              - cancelled
          in: query
          name: status
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: skill
          required: false
        - schema:
            type: string
          in: query
          name: caller
          required: false
          description: As in the log, such as `api` or `agent:NAME`
        - schema:
            pattern: ^[\w-]+@[\w.+-]+$
            type: string
          in: query
          name: uses
          required: false
          description: "`ID@VERSION`: the job's own version, or one that an unfinished job
            can call"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - paused
                properties:
                  paused:
                    type: integer
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/jobs/resume:
    post:
      operationId: resumeJobs
      summary: Resume paused jobs
      tags:
        - admin
      description: The filters may be in the query or in the body. With none, it
        applies to every job.
      requestBody:
        required: false
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                status:
                  type: string
                  enum:
                    - queued
                    - running
                    - waiting
                    - succeeded
                    - failed
                    - cancelled
                skill:
                  maxLength: 320
                  type: string
                caller:
                  description: As in the log, such as `api` or `agent:NAME`
                  type: string
                uses:
                  pattern: ^[\w-]+@[\w.+-]+$
                  description: "`ID@VERSION`: the job's own version, or one that an unfinished job
                    can call"
                  type: string
            example: {}
      parameters:
        - schema:
            type: string
            enum:
              - queued
              - running
              - waiting
              - succeeded
              - failed
              - cancelled
          in: query
          name: status
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: skill
          required: false
        - schema:
            type: string
          in: query
          name: caller
          required: false
          description: As in the log, such as `api` or `agent:NAME`
        - schema:
            pattern: ^[\w-]+@[\w.+-]+$
            type: string
          in: query
          name: uses
          required: false
          description: "`ID@VERSION`: the job's own version, or one that an unfinished job
            can call"
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - resumed
                properties:
                  resumed:
                    type: integer
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/approvals:
    get:
      operationId: listApprovals
      summary: "List approvals, oldest first: the pending ones, unless `status` is
        given"
      tags:
        - approvals
      parameters:
        - schema:
            type: string
            enum:
              - pending
              - approved
              - denied
              - expired
              - cancelled
          in: query
          name: status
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
          name: caller
          required: false
        - schema:
            maxLength: 320
            type: string
          in: query
          name: call_id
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
            pattern: ^\d{1,15}-\w{1,64}$
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` from the previous page
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - approvals
                  - next_cursor
                properties:
                  approvals:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - url
                        - expires_at
                        - call_id
                        - status
                        - skill
                        - version
                        - digest
                        - input
                        - context
                        - caller
                        - created_at
                      properties:
                        id:
                          type: string
                        url:
                          description: The approval's page in the console
                          type: string
                        expires_at:
                          format: date-time
                          type: string
                        call_id:
                          description: The id of the job that waits
                          type: string
                        status:
                          type: string
                          enum:
                            - pending
                            - approved
                            - denied
                            - expired
                            - cancelled
                        skill:
                          type: string
                        version:
                          type: string
                        digest:
                          type: string
                        step:
                          description: The workflow step that makes the call
                          type: string
                        input:
                          type: object
                          additionalProperties: true
                        context:
                          type: object
                          additionalProperties: true
                        files:
                          type: array
                          items:
                            type: object
                            required:
                              - path
                              - size
                              - sha256
                            properties:
                              path:
                                type: string
                              size:
                                type: integer
                              sha256:
                                type: string
                        redacted:
                          description: JSON Pointers to the hidden credentials
                          type: array
                          items:
                            type: string
                        caller:
                          type: string
                        created_at:
                          format: date-time
                          type: string
                        decided_at:
                          format: date-time
                          type: string
                        decided_by:
                          type: string
                        comment:
                          type: string
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/approvals/{id}:
    get:
      operationId: getApproval
      summary: Get an approval
      tags:
        - approvals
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
                  - id
                  - url
                  - expires_at
                  - call_id
                  - status
                  - skill
                  - version
                  - digest
                  - input
                  - context
                  - caller
                  - created_at
                properties:
                  id:
                    type: string
                  url:
                    description: The approval's page in the console
                    type: string
                  expires_at:
                    format: date-time
                    type: string
                  call_id:
                    description: The id of the job that waits
                    type: string
                  status:
                    type: string
                    enum:
                      - pending
                      - approved
                      - denied
                      - expired
                      - cancelled
                  skill:
                    type: string
                  version:
                    type: string
                  digest:
                    type: string
                  step:
                    description: The workflow step that makes the call
                    type: string
                  input:
                    type: object
                    additionalProperties: true
                  context:
                    type: object
                    additionalProperties: true
                  files:
                    type: array
                    items:
                      type: object
                      required:
                        - path
                        - size
                        - sha256
                      properties:
                        path:
                          type: string
                        size:
                          type: integer
                        sha256:
                          type: string
                  redacted:
                    description: JSON Pointers to the hidden credentials
                    type: array
                    items:
                      type: string
                  caller:
                    type: string
                  created_at:
                    format: date-time
                    type: string
                  decided_at:
                    format: date-time
                    type: string
                  decided_by:
                    type: string
                  comment:
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    post:
      operationId: decideApproval
      summary: Approve or deny a call
      tags:
        - approvals
      description: No caller can approve its own call. A second decision is `CONFLICT`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - decision
              properties:
                decision:
                  type: string
                  enum:
                    - approve
                    - deny
                comment:
                  maxLength: 2000
                  type: string
            example:
              decision: approve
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
                  - id
                  - url
                  - expires_at
                  - call_id
                  - status
                  - skill
                  - version
                  - digest
                  - input
                  - context
                  - caller
                  - created_at
                properties:
                  id:
                    type: string
                  url:
                    description: The approval's page in the console
                    type: string
                  expires_at:
                    format: date-time
                    type: string
                  call_id:
                    description: The id of the job that waits
                    type: string
                  status:
                    type: string
                    enum:
                      - pending
                      - approved
                      - denied
                      - expired
                      - cancelled
                  skill:
                    type: string
                  version:
                    type: string
                  digest:
                    type: string
                  step:
                    description: The workflow step that makes the call
                    type: string
                  input:
                    type: object
                    additionalProperties: true
                  context:
                    type: object
                    additionalProperties: true
                  files:
                    type: array
                    items:
                      type: object
                      required:
                        - path
                        - size
                        - sha256
                      properties:
                        path:
                          type: string
                        size:
                          type: integer
                        sha256:
                          type: string
                  redacted:
                    description: JSON Pointers to the hidden credentials
                    type: array
                    items:
                      type: string
                  caller:
                    type: string
                  created_at:
                    format: date-time
                    type: string
                  decided_at:
                    format: date-time
                    type: string
                  decided_by:
                    type: string
                  comment:
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/calls:
    get:
      operationId: listCalls
      summary: List this replica's recent calls, successes too, newest first
      tags:
        - calls
      parameters:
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
          name: caller
          required: false
          description: As in the log, such as `api` or `agent:NAME`
        - schema:
            type: string
            enum:
              - succeeded
              - failed
          in: query
          name: status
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
            pattern: ^\d{1,16}$
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` from the previous page
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - calls
                  - next_cursor
                properties:
                  calls:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - skill
                        - caller
                        - status
                        - at
                        - execution_ms
                      properties:
                        id:
                          type: string
                        skill:
                          type: string
                        version:
                          type: string
                        caller:
                          type: string
                        status:
                          type: string
                          enum:
                            - succeeded
                            - failed
                        code:
                          type: string
                        at:
                          format: date-time
                          type: string
                        execution_ms:
                          type: number
                        job:
                          type: boolean
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/calls/{id}:
    get:
      operationId: getCall
      summary: Get the timeline of a recent call, or of a failed call in the journal
      tags:
        - calls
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
                  - id
                  - skill
                  - caller
                  - status
                  - at
                  - execution_ms
                  - timeline
                properties:
                  id:
                    type: string
                  skill:
                    type: string
                  version:
                    type: string
                  caller:
                    type: string
                  status:
                    type: string
                    enum:
                      - succeeded
                      - failed
                  code:
                    type: string
                  at:
                    format: date-time
                    type: string
                  execution_ms:
                    type: number
                  job:
                    type: boolean
                  timeline:
                    description: The call itself, then its sub-calls
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - skill
                        - start_ms
                        - queued_ms
                        - execution_ms
                      properties:
                        id:
                          type: string
                        skill:
                          type: string
                        version:
                          type: string
                        parent_id:
                          type: string
                        start_ms:
                          description: Since the whole call began
                          type: number
                        queued_ms:
                          type: number
                        execution_ms:
                          type: number
                        attempts:
                          type: integer
                        error:
                          type: object
                          required:
                            - code
                            - action
                            - message
                          properties:
                            code:
                              description: SKILL_NOT_FOUND, INVALID_PARAMS, EXEC_FAILED, SUB_SKILL_FAILED,
                                INVALID_OUTPUT, TIMEOUT, OVERLOADED,
                                UNAVAILABLE, PERMISSION_DENIED,
                                RESOURCE_EXCEEDED, UNEXPECTED_ERROR,
                                UNAUTHORIZED, NOT_FOUND, CONFLICT, TOO_LARGE,
                                CANCELLED, APPROVAL_REQUIRED, APPROVAL_DENIED,
                                APPROVAL_EXPIRED, or a custom code defined by
                                the skill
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
                              additionalProperties: true
                              description: The error of the step that failed
                              type: object
                              properties: {}
                            outcome_unknown:
                              description: True if the side effects may or may not have happened
                              type: boolean
                            effects:
                              description: The skills and requests with side effects that the call started
                              type: array
                              items:
                                type: object
                                required:
                                  - outcome
                                properties:
                                  skill:
                                    type: string
                                  method:
                                    type: string
                                  host:
                                    type: string
                                  outcome:
                                    enum:
                                      - succeeded
                                      - refused
                                      - unknown
                                    type: string
                                  count:
                                    type: integer
                        stack:
                          type: string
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
                        logs:
                          type: array
                          items:
                            type: object
                            required:
                              - at_ms
                              - level
                              - message
                            properties:
                              at_ms:
                                type: number
                              level:
                                type: string
                              message:
                                type: string
                  truncated:
                    description: Some sub-calls or log lines were left out
                    type: boolean
                  effects:
                    description: The skills and requests with side effects that the call started
                    type: array
                    items:
                      type: object
                      required:
                        - outcome
                      properties:
                        skill:
                          type: string
                        method:
                          type: string
                        host:
                          type: string
                        outcome:
                          enum:
                            - succeeded
                            - refused
                            - unknown
                          type: string
                        count:
                          type: integer
                  input: {}
                  context:
                    type: object
                    additionalProperties: true
                  output: {}
                  input_files:
                    type: array
                    items:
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
                  redacted:
                    description: Where credentials were removed
                    type: array
                    items:
                      type: string
                  omitted:
                    enum:
                      - not_recorded
                      - unknown_skill
                      - too_large
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/calls/{id}/case:
    get:
      operationId: exportCall
      summary: Export a call as a case for `tests/cases.json`
      tags:
        - calls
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
                additionalProperties: true
                type: object
                required:
                  - name
                  - input
                properties:
                  name:
                    type: string
                  input: {}
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/stats:
    get:
      operationId: getStats
      summary: Count calls, errors and latency over time, by skill, caller and version
      tags:
        - calls
      description: It covers every replica, and the last hour unless `since` is given.
        Sub-calls count too.
      parameters:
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
          name: caller
          required: false
          description: As in the log, such as `api` or `agent:NAME`
        - schema:
            maxLength: 40
            type: string
          in: query
          name: since
          required: false
          description: Only entries since this ISO 8601 time, or within a duration such as
            `24h`
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - step_seconds
                  - total
                  - series
                  - skills
                  - callers
                properties:
                  step_seconds:
                    type: integer
                  total:
                    type: object
                    required:
                      - calls
                      - errors
                      - p50_ms
                      - p95_ms
                    properties:
                      calls:
                        type: integer
                      errors:
                        type: integer
                      p50_ms:
                        description: Run time, estimated from a histogram
                        anyOf:
                          - type: number
                          - type: "null"
                      p95_ms:
                        description: Run time, estimated from a histogram
                        anyOf:
                          - type: number
                          - type: "null"
                  series:
                    type: array
                    items:
                      type: object
                      required:
                        - at
                        - calls
                        - errors
                        - p50_ms
                        - p95_ms
                      properties:
                        at:
                          format: date-time
                          type: string
                        calls:
                          type: integer
                        errors:
                          type: integer
                        p50_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
                        p95_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
                  skills:
                    description: The busiest first
                    type: array
                    items:
                      type: object
                      required:
                        - name
                        - calls
                        - errors
                        - p50_ms
                        - p95_ms
                      properties:
                        name:
                          type: string
                        calls:
                          type: integer
                        errors:
                          type: integer
                        p50_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
                        p95_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
                  callers:
                    description: The busiest first
                    type: array
                    items:
                      type: object
                      required:
                        - name
                        - calls
                        - errors
                        - p50_ms
                        - p95_ms
                      properties:
                        name:
                          type: string
                        calls:
                          type: integer
                        errors:
                          type: integer
                        p50_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
                        p95_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
                  versions:
                    description: The busiest first
                    type: array
                    items:
                      type: object
                      required:
                        - name
                        - calls
                        - errors
                        - p50_ms
                        - p95_ms
                      properties:
                        name:
                          type: string
                        calls:
                          type: integer
                        errors:
                          type: integer
                        p50_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
                        p95_ms:
                          description: Run time, estimated from a histogram
                          anyOf:
                            - type: number
                            - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/keys:
    post:
      operationId: createKey
      summary: Create a named key
      tags:
        - sign-in
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - name
                - role
              properties:
                name:
                  pattern: ^[\p{L}\p{N}][\p{L}\p{N}_.@+-]{0,63}$
                  description: Whose key it is, such as a user name or an email address. The audit
                    log shows it
                  examples:
                    - alice
                  type: string
                role:
                  type: string
                  enum:
                    - admin
                    - approver
                    - viewer
                  examples:
                    - viewer
            example:
              name: alice
              role: viewer
      responses:
        "201":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - name
                  - role
                  - created_at
                  - created_by
                  - key
                properties:
                  name:
                    type: string
                  role:
                    type: string
                    enum:
                      - admin
                      - approver
                      - viewer
                    examples:
                      - viewer
                  created_at:
                    format: date-time
                    type: string
                  created_by:
                    type: string
                  key:
                    description: It is returned only once
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    get:
      operationId: listKeys
      summary: List the named keys
      tags:
        - sign-in
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - keys
                properties:
                  keys:
                    type: array
                    items:
                      type: object
                      required:
                        - name
                        - role
                        - created_at
                        - created_by
                      properties:
                        name:
                          type: string
                        role:
                          type: string
                          enum:
                            - admin
                            - approver
                            - viewer
                          examples:
                            - viewer
                        created_at:
                          format: date-time
                          type: string
                        created_by:
                          type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/keys/{name}:
    delete:
      operationId: revokeKey
      summary: Revoke a named key, and end its browser sessions
      tags:
        - sign-in
      parameters:
        - example: alice
          schema:
            pattern: ^[\p{L}\p{N}][\p{L}\p{N}_.@+-]{0,63}$
            type: string
          in: path
          name: name
          required: true
          description: Whose key it is, such as a user name or an email address. The audit
            log shows it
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/workspaces:
    post:
      operationId: createWorkspace
      summary: Create a workspace
      tags:
        - workspaces
      requestBody:
        required: false
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                skills:
                  maxItems: 100
                  description: References to the skills whose files and packages the workspace has
                  type: array
                  items:
                    maxLength: 320
                    type: string
                files:
                  type: object
                  description: Input files for the working folder, keyed by relative path
                  additionalProperties:
                    anyOf:
                      - type: string
                      - type: object
                        required:
                          - base64
                        properties:
                          base64:
                            type: string
                context:
                  type: object
                  additionalProperties: true
                secrets:
                  description: Credentials for this call, as an object of strings. They are never
                    stored in clear
            example: {}
      parameters:
        - schema:
            type: string
          in: header
          name: Idempotency-Key
          required: false
          description: A repeat with the same key gets the first result, and runs nothing
        - schema:
            type: string
          in: header
          name: X-Skill-Context
          required: false
          description: A JSON object for `ctx.context`. Its keys win over the body's
        - schema:
            type: string
          in: header
          name: X-Skill-Secrets
          required: false
          description: Credentials for this call, as a JSON object of strings
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
      responses:
        "201":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - id
                  - caller
                  - skills
                  - size
                  - active
                  - created_at
                  - expires_at
                properties:
                  id:
                    type: string
                  caller:
                    type: string
                  skills:
                    type: array
                    items:
                      type: string
                  size:
                    description: The size of its files, in bytes
                    type: integer
                  active:
                    description: Whether it has a process
                    type: boolean
                  created_at:
                    format: date-time
                    type: string
                  expires_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    get:
      operationId: listWorkspaces
      summary: List the caller's workspaces. An operator sees those of all callers
      tags:
        - workspaces
      parameters:
        - schema:
            type: string
          in: query
          name: caller
          required: false
          description: "For an operator: only this caller's workspaces"
        - schema:
            minimum: 1
            maximum: 1000
            default: 100
            type: integer
          in: query
          name: limit
          required: false
        - schema:
            maxLength: 64
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` from the previous page
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - workspaces
                  - next_cursor
                properties:
                  workspaces:
                    type: array
                    items:
                      type: object
                      required:
                        - id
                        - caller
                        - skills
                        - size
                        - active
                        - created_at
                        - expires_at
                      properties:
                        id:
                          type: string
                        caller:
                          type: string
                        skills:
                          type: array
                          items:
                            type: string
                        size:
                          description: The size of its files, in bytes
                          type: integer
                        active:
                          description: Whether it has a process
                          type: boolean
                        created_at:
                          format: date-time
                          type: string
                        expires_at:
                          format: date-time
                          type: string
                  next_cursor:
                    anyOf:
                      - type: string
                      - type: "null"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/workspaces/{id}:
    get:
      operationId: getWorkspace
      summary: Get a workspace
      tags:
        - workspaces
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
                  - caller
                  - skills
                  - size
                  - active
                  - created_at
                  - expires_at
                properties:
                  id:
                    type: string
                  caller:
                    type: string
                  skills:
                    type: array
                    items:
                      type: string
                  size:
                    description: The size of its files, in bytes
                    type: integer
                  active:
                    description: Whether it has a process
                    type: boolean
                  created_at:
                    format: date-time
                    type: string
                  expires_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    delete:
      operationId: deleteWorkspace
      summary: Delete a workspace and its files
      tags:
        - workspaces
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
                  - deleted
                properties:
                  deleted:
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/workspaces/{id}/skills:
    post:
      operationId: addWorkspaceSkills
      summary: Add skills to a workspace
      tags:
        - workspaces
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
                  maxItems: 100
                  description: References to the skills whose files and packages the workspace has
                  type: array
                  items:
                    maxLength: 320
                    type: string
            example:
              skills:
                - example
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
                  - caller
                  - skills
                  - size
                  - active
                  - created_at
                  - expires_at
                properties:
                  id:
                    type: string
                  caller:
                    type: string
                  skills:
                    type: array
                    items:
                      type: string
                  size:
                    description: The size of its files, in bytes
                    type: integer
                  active:
                    description: Whether it has a process
                    type: boolean
                  created_at:
                    format: date-time
                    type: string
                  expires_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/workspaces/{id}/run:
    post:
      operationId: runInWorkspace
      summary: Run code in a workspace
      tags:
        - workspaces
      description: "`data` is `{exit_code, stdout, stderr, restarted}`, `files` are
        the new or changed files, and `steps` are the skill calls."
      requestBody:
        required: true
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              required:
                - language
                - code
              properties:
                language:
                  type: string
                  enum:
                    - bash
                    - python
                    - js
                code:
                  examples:
                    - echo hello
                  type: string
                timeout:
                  description: Seconds, or a duration such as 500ms or 5m.
                  anyOf:
                    - type: number
                    - type: string
                skills:
                  maxItems: 100
                  description: References to the skills whose files and packages the workspace has
                  type: array
                  items:
                    maxLength: 320
                    type: string
                context:
                  type: object
                  additionalProperties: true
                secrets:
                  description: Credentials for this call, as an object of strings. They are never
                    stored in clear
            example:
              language: bash
              code: echo hello
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: header
          name: Idempotency-Key
          required: false
          description: A repeat with the same key gets the first result, and runs nothing
        - schema:
            type: string
          in: header
          name: X-Skill-Context
          required: false
          description: A JSON object for `ctx.context`. Its keys win over the body's
        - schema:
            type: string
          in: header
          name: X-Skill-Secrets
          required: false
          description: Credentials for this call, as a JSON object of strings
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
      responses:
        "200":
          description: The skill's result
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Result"
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/workspaces/{id}/files:
    get:
      operationId: listWorkspaceFiles
      summary: List a workspace's files
      tags:
        - workspaces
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
                  - files
                properties:
                  files:
                    type: array
                    items:
                      type: object
                      required:
                        - path
                        - size
                        - sha256
                        - url
                        - modified_at
                      properties:
                        path:
                          type: string
                        size:
                          type: integer
                        sha256:
                          type: string
                        url:
                          type: string
                        modified_at:
                          format: date-time
                          type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/workspaces/{id}/files/{path}:
    get:
      operationId: downloadWorkspaceFile
      summary: Download a file from a workspace
      tags:
        - workspaces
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
          description: The error, and the recommended action
          content:
            application/octet-stream:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    delete:
      operationId: deleteWorkspaceFile
      summary: Delete a file or folder from a workspace
      tags:
        - workspaces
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    put:
      operationId: writeWorkspaceFile
      summary: Write a file to a workspace. The body is the file's bytes
      tags:
        - workspaces
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema:
              format: binary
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
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - path
                  - size
                  - sha256
                  - url
                  - modified_at
                properties:
                  path:
                    type: string
                  size:
                    type: integer
                  sha256:
                    type: string
                  url:
                    type: string
                  modified_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/reload:
    post:
      operationId: reload
      summary: Reload the policy file, and the keys and variables that come from files
      tags:
        - admin
      description: If any file is invalid, nothing changes. Other replicas are asked
        to reload their own files.
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - changed_variables
                  - load_errors
                properties:
                  changed_variables:
                    type: array
                    items:
                      type: string
                  load_errors:
                    description: The number of errors that `/v1/problems` now lists
                    type: integer
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /healthz:
    get:
      operationId: checkLiveness
      summary: Liveness check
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /readyz:
    get:
      operationId: checkReadiness
      summary: Readiness check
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
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics
      tags:
        - operations
      responses:
        "200":
          description: Default Response
          content:
            text/plain:
              schema:
                type: string
        default:
          description: The error, and the recommended action
          content:
            text/plain:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/skills/{ref}/invoke:
    post:
      operationId: invokeSkill
      summary: Invoke a skill
      tags:
        - invoke
      requestBody:
        required: false
        content:
          application/json:
            schema:
              additionalProperties: false
              type: object
              properties:
                input:
                  description: The arguments, as an object or as the JSON string that a model
                    generated
                context:
                  type: object
                  additionalProperties: true
                secrets:
                  description: Credentials for this call, as an object of strings. They are never
                    stored in clear
                files:
                  type: object
                  description: Input files for the working folder, keyed by relative path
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
                  description: The id of an earlier call. Its output files are copied to the
                    request folder
                  type: string
            example:
              input: {}
          multipart/form-data:
            schema:
              type: object
              properties:
                input:
                  description: The arguments, as JSON
                  examples:
                    - ""
                  type: string
                files:
                  description: Input files. The name of each is its path
                  type: array
                  items:
                    format: binary
                    type: string
                context:
                  description: A JSON object
                  examples:
                    - ""
                  type: string
                secrets:
                  description: A JSON object of strings
                  examples:
                    - ""
                  type: string
                files_from:
                  description: The id of an earlier call, whose output files become input files
                  examples:
                    - ""
                  type: string
      parameters:
        - schema:
            type: string
          in: query
          name: version
          required: false
          description: A version or range, if the reference has none
        - schema:
            type: string
          in: path
          name: ref
          required: true
          description: "A skill reference: `id`, `id@1.2.0` or `id@RANGE`"
        - schema:
            enum:
              - respond-async
            type: string
          in: header
          name: Prefer
          required: false
          description: Run the call as a job, and respond with 202
        - schema:
            type: string
          in: header
          name: Idempotency-Key
          required: false
          description: A repeat with the same key gets the first result, and runs nothing
        - schema:
            type: string
          in: header
          name: X-Skill-Context
          required: false
          description: A JSON object for `ctx.context`. Its keys win over the body's
        - schema:
            type: string
          in: header
          name: X-Skill-Secrets
          required: false
          description: Credentials for this call, as a JSON object of strings
        - schema:
            type: string
          in: header
          name: X-Session-Id
          required: false
          description: Keeps a conversation on one version during a canary release
      responses:
        "200":
          description: The skill's result
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Result"
        "202":
          description: Accepted as a job, which may be waiting for approval. The
            `Location` header has its URL
          content:
            application/json:
              schema:
                description: Accepted as a job, which may be waiting for approval. The
                  `Location` header has its URL
                type: object
                required:
                  - id
                  - status
                properties:
                  id:
                    type: string
                  status:
                    type: string
                  approval:
                    type: object
                    required:
                      - id
                      - url
                      - expires_at
                    properties:
                      id:
                        type: string
                      url:
                        description: The approval's page in the console
                        type: string
                      expires_at:
                        format: date-time
                        type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/session:
    get:
      operationId: getSession
      summary: Show who is calling
      tags:
        - sign-in
      security:
        - key: []
        - {}
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - signed_in
                  - oauth
                properties:
                  signed_in:
                    description: True if the request has a valid session, key or access token
                    type: boolean
                  oauth:
                    description: True if a browser can sign in at `/auth/oauth`
                    type: boolean
                  caller:
                    type: object
                    required:
                      - who
                      - role
                    properties:
                      who:
                        description: As in the audit log, such as `admin`, `key:NAME` or `user:SUB`
                        type: string
                      role:
                        type: string
                        enum:
                          - admin
                          - approver
                          - viewer
                          - agent
                          - api
                          - metrics
                          - local
                      email:
                        type: string
                      agent:
                        type: string
                  expires_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    post:
      operationId: createSession
      summary: Exchange the key or access token in `Authorization` for a session cookie
      tags:
        - sign-in
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - signed_in
                  - oauth
                properties:
                  signed_in:
                    description: True if the request has a valid session, key or access token
                    type: boolean
                  oauth:
                    description: True if a browser can sign in at `/auth/oauth`
                    type: boolean
                  caller:
                    type: object
                    required:
                      - who
                      - role
                    properties:
                      who:
                        description: As in the audit log, such as `admin`, `key:NAME` or `user:SUB`
                        type: string
                      role:
                        type: string
                        enum:
                          - admin
                          - approver
                          - viewer
                          - agent
                          - api
                          - metrics
                          - local
                      email:
                        type: string
                      agent:
                        type: string
                  expires_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
    delete:
      operationId: endSession
      summary: Sign out
      tags:
        - sign-in
      security: []
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - signed_in
                  - oauth
                properties:
                  signed_in:
                    description: True if the request has a valid session, key or access token
                    type: boolean
                  oauth:
                    description: True if a browser can sign in at `/auth/oauth`
                    type: boolean
                  caller:
                    type: object
                    required:
                      - who
                      - role
                    properties:
                      who:
                        description: As in the audit log, such as `admin`, `key:NAME` or `user:SUB`
                        type: string
                      role:
                        type: string
                        enum:
                          - admin
                          - approver
                          - viewer
                          - agent
                          - api
                          - metrics
                          - local
                      email:
                        type: string
                      agent:
                        type: string
                  expires_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ErrorAnswer"
  /v1/sign-in-links:
    post:
      operationId: createSignInLink
      summary: Create a one-time link that signs a browser in as this key
      tags:
        - sign-in
      responses:
        "201":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                required:
                  - url
                  - expires_at
                properties:
                  url:
                    type: string
                  expires_at:
                    format: date-time
                    type: string
        default:
          description: The error, and the recommended action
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
