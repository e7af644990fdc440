openapi: 3.1.0
info:
  title: Waypost
  description: >-
    An LLM provider-routing proxy. The routes that ask a model take and give what the vendors' routes of the same
    path do, so only Waypost's additions are described here.
  license: {name: MIT, identifier: MIT}
security: [{bearer: []}, {apiKey: []}, {}]
paths:
  /v1/chat/completions:
    post: &ask
      summary: OpenAI chat
      tags: [Models]
      parameters:
        - {in: header, name: x-waypost-provider, description: The provider to ask, schema: &text {type: string}}
        - {in: header, name: x-waypost-task, description: A side task, schema: *text}
        - {in: header, name: x-waypost-fallback, schema: {enum: ["on", "off"]}}
        - {in: header, name: x-waypost-surface, description: One word for the ledger, schema: *text}
        - {in: header, name: x-waypost-session, description: Names the conversation, schema: *text}
        - {in: header, name: x-waypost-user, description: The end user, schema: *text}
        - {in: header, name: x-waypost-tags, description: "Up to 10, separated by commas", schema: *text}
        - {in: header, name: x-waypost-tools, description: Registry tools to run; for chat only, schema: *text}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                model: {type: string, description: "`auto`, a route, an alias, `aux:TASK`, `provider:model` or a model"}
                models: {type: array, items: *text, maxItems: 32, description: Replaces the fallback chain}
                stream: {type: boolean}
      responses:
        "200":
          description: The answer. A stream that breaks, and is not resumed, ends with an error event.
          headers:
            x-waypost-provider: {schema: *text}
            x-waypost-model: {schema: *text}
            x-waypost-source: {schema: {enum: [request, config, env, default]}}
            x-waypost-attempts: {schema: &count {type: integer}}
            x-waypost-changed: {description: What was dropped or altered, schema: *text}
            x-waypost-cost-usd: {description: Absent from a stream and where the price is unknown, schema: {type: number}}
            x-waypost-cache: {schema: {enum: [hit, miss]}}
          content: {application/json: &object {schema: {type: object}}, text/event-stream: {schema: *text}}
        default: &error {$ref: "#/components/responses/Error"}
  /v1/responses: {post: {<<: *ask, summary: OpenAI Responses}}
  /v1/responses/compact: {post: {<<: *ask, summary: Compact a conversation}}
  /v1/responses/input_tokens: {post: {<<: *ask, summary: Count or estimate a Responses request's tokens}}
  /v1/messages: {post: {<<: *ask, summary: Anthropic Messages}}
  /v1/messages/count_tokens: {post: {<<: *ask, summary: Count or estimate a prompt's tokens}}
  /v1/completions: {post: {<<: *ask, summary: OpenAI completions}}
  /v1/embeddings: {post: {<<: *ask, summary: OpenAI embeddings}}
  /v1/audio/speech:
    post: &make
      summary: Speech
      tags: [Media]
      requestBody: {required: true, content: {application/json: *object, multipart/form-data: *object}}
      responses: &made {"200": {description: "What was made, whole", content: {"*/*": {}}}, default: *error}
  /v1/audio/transcriptions: {post: {<<: *make, summary: A transcript}}
  /v1/audio/translations: {post: {<<: *make, summary: A transcript in English}}
  /v1/images/generations: {post: {<<: *make, summary: Images}}
  /v1/images/edits: {post: {<<: *make, summary: Edited images}}
  /v1/rerank: {post: {<<: *make, summary: Rank documents by their relevance to a query}}
  /v1/moderations: {post: {<<: *make, summary: A moderation verdict}}
  /v1/videos: {post: {<<: *make, summary: Start a video job}}
  /v1/videos/{name}:
    parameters: &job [{in: path, name: name, required: true, description: The job's id, schema: *text}]
    get: {summary: A video job's status, tags: [Media], responses: *made}
  /v1/videos/{name}/content:
    parameters: *job
    get:
      summary: A finished video
      tags: [Media]
      parameters: [{in: query, name: variant, schema: *text}]
      responses: *made
  /v1/models:
    get:
      summary: The names that this caller can send as its model
      tags: [Models]
      responses: &json {"200": {description: OK, content: {application/json: *object}}, default: *error}
  /v1/models/{name}:
    parameters: &named [{in: path, name: name, required: true, schema: *text}]
    get: {summary: One model, tags: [Models], responses: *json}
  /v1/key: {get: {summary: This caller's own limits and spending, tags: [Models], responses: *json}}

  /v1/responses/{name}:
    parameters: *named
    get: {summary: A stored response, tags: [Models], responses: *json}
    delete: {summary: Delete a stored response, tags: [Models], responses: *json}
  /v1/responses/{name}/input_items:
    parameters: *named
    get: {summary: A stored response's input, tags: [Models], responses: *json}
  /v1/responses/{name}/cancel:
    parameters: *named
    post: {summary: Cancel a background response, tags: [Models], responses: *json}
  /v1beta/models: {get: {summary: The models in Gemini's format, tags: [Models], responses: *json}}
  /v1beta/models/{name}:generateContent: {parameters: *named, post: {<<: *ask, summary: Gemini}}
  /v1beta/models/{name}:streamGenerateContent: {parameters: *named, post: {<<: *ask, summary: "Gemini, streamed"}}
  /v1beta/models/{name}:countTokens: {parameters: *named, post: {<<: *ask, summary: Gemini's count of tokens}}
  /v1beta/models/{name}:embedContent: {parameters: *named, post: {<<: *ask, summary: One Gemini embedding}}
  /v1beta/models/{name}:batchEmbedContents: {parameters: *named, post: {<<: *ask, summary: Gemini embeddings}}
  /v1/registry:
    get: {summary: What this caller has in each registry, tags: [Registries], responses: *json}
  /v1/registry/{name}:
    parameters: *named
    get: {summary: "One registry, such as `tools`", tags: [Registries], responses: *json}
  /v1/tools/{name}:
    parameters: *named
    post:
      summary: Call a tool
      tags: [Registries]
      requestBody: {description: The arguments, content: {application/json: *object}}
      responses: &result
        "200":
          description: It ran, though it may report an error
          content:
            application/json:
              schema: {type: object, required: [result, is_error], properties: {result: *text, is_error: {type: boolean}}}
        default: *error
  /v1/commands/{name}:
    parameters: *named
    post:
      summary: Run a slash command
      tags: [Registries]
      requestBody: {content: {application/json: {schema: {type: object, properties: {arguments: *text}}}}}
      responses: *result
  /v1/skills/{name}:
    parameters: *named
    get: {summary: Read a skill, tags: [Registries], responses: *json}
  /mcp:
    post:
      summary: MCP over streamable HTTP
      tags: [Registries]
      requestBody: {content: {application/json: *object}}
      responses: *json

  /admin/usage:
    get:
      summary: Requests, tokens and cost
      tags: [Admin]
      parameters:
        - {in: query, name: by, description: "Some of model, provider, key, task, surface, plugin, day, team, route, user and tag", schema: *text}
        - {in: query, name: since, description: "A date, or days back such as `7d`", schema: *text}
        - {in: query, name: until, schema: *text}
        - {in: query, name: key, schema: *text}
        - {in: query, name: team, schema: *text}
        - {in: query, name: route, schema: *text}
        - {in: query, name: user, schema: *text}
        - {in: query, name: tag, schema: *text}
        - {in: query, name: format, schema: {enum: [json, csv]}}
      responses:
        "200":
          description: The totals, and the same for each group
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Totals"
                properties: {groups: {type: array, items: {$ref: "#/components/schemas/Totals"}}}
        default: *error
  /admin/requests:
    get:
      summary: Find ledger entries, newest first
      tags: [Admin]
      parameters:
        - {in: query, name: id, schema: *text}
        - {in: query, name: key, schema: *text}
        - {in: query, name: team, schema: *text}
        - {in: query, name: user, schema: *text}
        - {in: query, name: outcome, schema: {enum: [ok, cached, refused, failed, broken, cancelled]}}
        - &since {in: query, name: since, description: "A date, a time, or a time ago such as `24h`", schema: *text}
        - &until {in: query, name: until, schema: *text}
        - &limit {in: query, name: limit, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - &cursor {in: query, name: cursor, description: "The previous page's `next_cursor`", schema: *text}
      responses: *json
  /admin/requests/{name}:
    parameters: *named
    get: {summary: "One request by its id, with its prompt if that was kept", tags: [Admin], responses: *json}
  /admin/audit:
    get:
      summary: The audit trail, newest first
      tags: [Admin]
      parameters:
        - {in: query, name: actor, schema: *text}
        - {in: query, name: action, schema: *text}
        - {in: query, name: target, schema: *text}
        - *since
        - *until
        - *limit
        - *cursor
      responses: *json
  /admin/me: {get: {summary: "The caller's name, role and team", tags: [Admin], responses: *json}}
  /admin/chains:
    get: {summary: "Every chain, and its targets' health and load", tags: [Admin], responses: *json}
  /admin/health:
    get: {summary: The targets and credentials that have been failing, tags: [Admin], responses: *json}
    delete:
      summary: Put them back in use
      tags: [Admin]
      parameters: [{in: query, name: provider, schema: *text}]
      responses: &done {"204": {description: Done}, default: *error}
  /admin/keys:
    get: {summary: The caller keys, tags: [Admin], responses: *json}
    post:
      summary: Issue a key
      tags: [Admin]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewKey"}}}}
      responses:
        "201": {description: "Its `key` is shown this once", content: {application/json: *object}}
        default: *error
  /admin/keys/{name}:
    parameters: *named
    patch:
      summary: Change a key's limits
      description: It takes the fields of a new key, but for `name`. What it leaves out stays, and `null` lifts a limit.
      tags: [Admin]
      requestBody: {required: true, content: {application/json: *object}}
      responses: *json
    delete: {summary: Revoke a key, tags: [Admin], responses: *done}
  /admin/keys/{name}/rotate:
    parameters: *named
    post:
      summary: Give a key a new secret
      tags: [Admin]
      requestBody: {content: {application/json: {schema: {type: object, properties: {overlap: {type: string, default: 1h}}}}}}
      responses: *json
  /admin/teams:
    get: {summary: The teams, tags: [Admin], responses: *json}
    post:
      summary: Create a team
      description: It takes `name`, `models`, `rpm`, `tpm`, `concurrency`, `budget`, `user_budget` and `groups`.
      tags: [Admin]
      requestBody: {required: true, content: {application/json: *object}}
      responses: {"201": {description: The team, content: {application/json: *object}}, default: *error}
  /admin/teams/{name}:
    parameters: *named
    get: {summary: One team, tags: [Admin], responses: *json}
    patch:
      summary: Change a team's limits
      tags: [Admin]
      requestBody: {required: true, content: {application/json: *object}}
      responses: *json
    delete: {summary: Delete a team that has no keys, tags: [Admin], responses: *done}

  /auth/config: {get: {summary: Whether browsers can sign on, tags: [Sign-on], security: [], responses: *json}}
  /auth/login:
    get:
      summary: Send a browser to the OIDC issuer
      tags: [Sign-on]
      security: []
      parameters: [{in: query, name: next, description: The path to end at, schema: *text}]
      responses: &onward {"303": {description: The next page}}
  /auth/callback: {get: {summary: Where the issuer sends it back, tags: [Sign-on], security: [], responses: *onward}}
  /auth/logout: {post: {summary: End the browser's session, tags: [Sign-on], security: [], responses: *done}}

  /admin/cron:
    get: {summary: The scheduled jobs, tags: [Jobs], responses: *json}
    post:
      summary: Add a job
      tags: [Jobs]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewJob"}}}}
      responses: {"201": {description: The job, content: {application/json: *object}}, default: *error}
  /admin/cron/{name}:
    parameters: *named
    delete: {summary: Remove an added job, tags: [Jobs], responses: *done}
  /admin/cron/{name}/run:
    parameters: *named
    post:
      summary: Start a run now
      tags: [Jobs]
      responses: {"202": {description: Started, content: {application/json: *object}}, default: *error}
  /admin/cron/{name}/pause:
    parameters: *named
    post: {summary: Keep a job from coming due, tags: [Jobs], responses: *done}
  /admin/cron/{name}/resume:
    parameters: *named
    post: {summary: Let it come due again, tags: [Jobs], responses: *done}
  /admin/cron/{name}/runs:
    parameters: *named
    get: {summary: "Its runs, newest first", tags: [Jobs], responses: *json}

  /healthz: {get: {summary: Liveness, tags: [Deployment], security: [], responses: *json}}
  /readyz:
    get:
      summary: Readiness
      tags: [Deployment]
      security: []
      responses:
        "200": {description: Ready, content: {application/json: *object}}
        "503": {description: Stopping, content: {application/json: *object}}
  /metrics: {get: {summary: Prometheus metrics, tags: [Deployment], responses: {"200": {description: OK}}}}
  /ui: {get: {summary: The console, tags: [Deployment], responses: {"200": {description: OK}}}}
  /openapi.json: {get: {summary: This description, tags: [Deployment], responses: *json}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    apiKey: {type: apiKey, in: header, name: x-api-key}
  responses:
    Error:
      description: An error, in the client's dialect
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [message]
                properties: {message: *text, type: *text, attempts: {type: array, items: {type: object}}}
  schemas:
    Totals:
      type: object
      required: [requests, input_tokens, output_tokens, cost_usd]
      properties:
        requests: *count
        failed: *count
        input_tokens: *count
        cache_read_tokens: *count
        cache_write_tokens: *count
        output_tokens: *count
        reasoning_tokens: *count
        estimated: *count
        unpriced: *count
        cost_usd: {type: number}
    NewKey:
      type: object
      required: [name]
      properties:
        name: {type: string, maxLength: 64}
        owner: {type: string, description: "An earlier key's `owner`, to take over its notes and sessions"}
        models: {type: array, items: *text}
        routes: {type: array, items: *text}
        tools: {type: array, items: *text}
        files: {type: array, items: *text}
        expires: {type: string, description: "A date, an RFC 3339 time, or a duration such as `24h`"}
        team: *text
        key: {type: string, description: An existing secret to import}
        key_sha256: {type: string, description: "The SHA-256 of one, in hex"}
        rpm: *count
        tpm: *count
        concurrency: *count
        budget: &budget
          type: object
          required: [usd, per]
          properties: {usd: {type: number}, per: {enum: [day, week, month, total]}}
        user_budget: *budget
    NewJob:
      type: object
      required: [name, schedule, prompt]
      additionalProperties: false
      properties:
        name: {type: string, pattern: "^[A-Za-z0-9_-]{1,48}$"}
        schedule: {type: string, description: "A cron expression, `every 30m`, a time, or a delay such as `2h`"}
        prompt: *text
        timezone: {type: string, description: An IANA name}
        provider: *text
        model: *text
        task: *text
        tools: {type: array, items: *text}
        files: {type: array, items: *text}
        skills: {type: array, items: *text}
        budget: *budget
        timeout: {type: string, description: Such as `90s`}
        deliver: {type: array, items: *text}
        max_rounds: {type: integer, minimum: 2, maximum: 200}
        identity: {type: string, description: "A Markdown file below the config's folder"}
        memory: {type: boolean}
