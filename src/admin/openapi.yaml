openapi: 3.1.0
info:
  title: adonisjs-tenant-quotas admin API
  version: '1'
  description: >-
    Reads and changes tenants' usage. Names are matched in any letter case, and a whole number may
    be sent as a string. Dates are ISO 8601, in UTC unless they say otherwise.
  license: { name: MIT, identifier: MIT }
servers:
  - url: /admin/multitenancy
security:
  - bearer: []
  - basic: []

paths:
  /:
    get:
      operationId: dashboard
      summary: The dashboard
      responses:
        '200': { description: The page, content: { text/html: { schema: { type: string } } } }
        4XX: &failure { $ref: '#/components/responses/Failure' }
        5XX: *failure

  /overview:
    get:
      operationId: overview
      summary: Health, refusals and the tenants nearest their limits
      description: While the store is unreachable this still answers 200, with what can be read.
      parameters:
        - { name: page, in: query, schema: { type: integer, minimum: 1, default: 1 } }
        - { name: refusedPage, in: query, schema: { type: integer, minimum: 1, default: 1 } }
      responses:
        '200':
          description: The overview
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties: { data: { $ref: '#/components/schemas/Overview' } }
        4XX: *failure
        5XX: *failure

  /plans:
    get:
      operationId: plans
      summary: The quotas, and each plan's limits and features
      responses:
        '200':
          description: The plans
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties: { data: { $ref: '#/components/schemas/PlanTable' } }
        4XX: *failure
        5XX: *failure

  /export:
    get:
      operationId: exportUsage
      summary: Usage and overage of closed periods, streamed from the ledger
      parameters:
        - { name: format, in: query, schema: { enum: [csv, jsonl], default: csv } }
        - {
            name: from,
            in: query,
            schema: { type: string },
            description: Periods that start on or after it. A bare date is a day in the period's own time zone,
          }
        - {
            name: to,
            in: query,
            schema: { type: string },
            description: Periods that start before it. It has to be after from,
          }
        - {
            name: since,
            in: query,
            schema: { type: string },
            description: Rows closed on or after it,
          }
        - { name: tenant, in: query, schema: { type: string } }
        - &quotaFilter { name: quota, in: query, schema: { type: string } }
        - &groupBy {
            name: groupBy,
            in: query,
            schema: { type: string, examples: ['model,apiKey'] },
            description: 'Dimensions to break usage down by, with commas between them',
          }
      responses:
        '200':
          description: >-
            Rows of id, tenantId, quota, periodStart, periodEnd, revision, usage, overage, limit,
            closedAt, included, credits and, for a snapshot, peak. With groupBy they have a
            breakdown too, a list of dimensions and usage, which in CSV is one cell of JSON
          content:
            text/csv: { schema: { type: string } }
            application/x-ndjson: { schema: { type: string } }
        4XX: *failure
        5XX: *failure

  /deliveries:
    get:
      operationId: deliveries
      summary: Changes that were not delivered to a billing system, newest first
      description: Answers 501 if the config has no destination.
      parameters:
        - {
            name: tenant,
            in: query,
            schema: { type: string },
            description: It need not exist any more,
          }
        - { name: state, in: query, schema: { enum: [failed, dismissed], default: failed } }
        - { name: page, in: query, schema: { type: integer, minimum: 1, default: 1 } }
        - {
            name: perPage,
            in: query,
            schema: { type: integer, minimum: 1, maximum: 100, default: 25 },
          }
      responses:
        '200':
          description: A page of them
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                additionalProperties: false
                properties:
                  data: { type: array, items: { $ref: '#/components/schemas/FailedDelivery' } }
                  meta:
                    type: object
                    required: [page, perPage, total]
                    additionalProperties: false
                    properties:
                      page: { type: integer }
                      perPage: { type: integer }
                      total: { type: integer }
        4XX: *failure
        5XX: *failure

  /deliveries/retry:
    post:
      operationId: retryDeliveries
      summary: Has the next run send changes that were set aside
      description: >-
        A change whose invoice has closed goes on the open one. Retry one with the cause "unknown"
        only after finding that it was not billed.
      requestBody: &deliveryIds
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ids]
              additionalProperties: false
              properties:
                ids: { type: array, minItems: 1, maxItems: 1000, items: { type: string } }
      responses: &resolvedDeliveries
        '200':
          description: The ids that this applied to, and those that were not set aside
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties:
                  data:
                    type: object
                    required: [applied, ignored]
                    additionalProperties: false
                    properties:
                      applied: { type: array, items: { type: string } }
                      ignored: { type: array, items: { type: string } }
        4XX: *failure
        5XX: *failure

  /deliveries/dismiss:
    post:
      operationId: dismissDeliveries
      summary: Gives up for good on changes that were set aside
      requestBody: *deliveryIds
      responses: *resolvedDeliveries

  /subjects:
    get:
      operationId: subject
      summary: The usage of one user, key or address
      parameters:
        - { name: per, in: query, required: true, schema: { type: string, examples: [ip, user] } }
        - { name: subject, in: query, required: true, schema: { type: string } }
        - {
            name: tenant,
            in: query,
            schema: { type: string },
            description: 'Left out, only tenantless quotas are read',
          }
        - *quotaFilter
      responses: &subjectReplies
        '200':
          description: The subject's usage
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties: { data: { $ref: '#/components/schemas/SubjectReport' } }
        4XX: *failure
        5XX: *failure

  /subjects/reset:
    post:
      operationId: unblock
      summary: Zero one subject's usage and lift its blocks
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [per, subject]
              additionalProperties: false
              properties:
                per: { type: string }
                subject: &id { type: [string, integer] }
                tenant: *id
                quota: &name { type: string, minLength: 1 }
      responses: *subjectReplies

  /tenants:
    get:
      operationId: usage
      summary: The 300 tenant quotas nearest their limits, a page at a time
      parameters:
        - { name: page, in: query, schema: { type: integer, minimum: 1, default: 1 } }
        - {
            name: perPage,
            in: query,
            schema: { type: integer, minimum: 1, maximum: 100, default: 10 },
          }
        - *quotaFilter
      responses:
        '200':
          description: One page
          content: { application/json: { schema: { $ref: '#/components/schemas/UsagePage' } } }
        4XX: *failure
        5XX: *failure

  /refusals:
    get:
      operationId: refusals
      summary: Who was refused in the last 24 hours, those still refused first
      parameters:
        - { name: page, in: query, schema: { type: integer, minimum: 1, default: 1 } }
        - {
            name: perPage,
            in: query,
            schema: { type: integer, minimum: 1, maximum: 100, default: 20 },
          }
        - *quotaFilter
      responses:
        '200':
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                additionalProperties: false
                properties:
                  data: { type: array, items: { $ref: '#/components/schemas/Refusal' } }
                  meta: { $ref: '#/components/schemas/RefusalMeta' }
        4XX: *failure
        5XX: *failure

  /search:
    get:
      operationId: search
      summary: The tenant with this id, and those that tenants.search finds, up to 20 in all
      parameters:
        - { name: text, in: query, required: true, schema: { type: string } }
      responses:
        '200':
          description: The tenants
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                additionalProperties: false
                properties:
                  data: { type: array, items: { $ref: '#/components/schemas/Tenant' } }
                  meta:
                    type: object
                    required: [exact, hasMore]
                    additionalProperties: false
                    properties:
                      exact: { type: boolean, description: The first has the text as its id }
                      hasMore: { type: boolean }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}:
    parameters: &tenant
      - $ref: '#/components/parameters/tenantId'
      - $ref: '#/components/parameters/id'
    get:
      operationId: tenant
      summary: A tenant's meters and recent refusals
      responses:
        '200':
          description: The tenant
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties: { data: { $ref: '#/components/schemas/TenantReport' } }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas:
    parameters: *tenant
    get:
      operationId: snapshot
      summary: A tenant's plan, limits and usage
      responses: &snapshotReplies
        '200':
          description: The snapshot as it is now
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties: { data: { $ref: '#/components/schemas/Snapshot' } }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas/usage:
    parameters: *tenant
    put:
      operationId: setUsage
      summary: Set the usage of one quota
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [quota, value]
              additionalProperties: false
              properties:
                quota: *name
                value: &count { type: integer, minimum: 0 }
                expected:
                  { type: integer, description: 'If the usage is not this, the answer is 409' }
                dimensions: { type: object, description: Those of an increase }
      responses: *snapshotReplies

  /tenants/{tenantId}/quotas/reset:
    parameters: *tenant
    post:
      operationId: reset
      summary: Zero one quota, or all of the tenant's if none is named
      requestBody:
        content:
          application/json:
            schema: { type: object, additionalProperties: false, properties: { quota: *name } }
      responses: *snapshotReplies

  /tenants/{tenantId}/quotas/grants:
    parameters: *tenant
    get:
      operationId: grants
      summary: The open grants and rolled-over allowance
      parameters:
        - { name: quota, in: query, description: Left out it is every quota, schema: *name }
      responses:
        '200':
          description: By quota, in the order of spending
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties: { data: { type: array, items: { $ref: '#/components/schemas/Grant' } } }
        4XX: *failure
        5XX: *failure
    post:
      operationId: grant
      summary: Grant credits
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [quota, amount]
              additionalProperties: false
              properties:
                quota: *name
                amount: { type: integer, minimum: 1 }
                id:
                  {
                    type: [string, integer],
                    description: 'One id grants once. Left out, one is made up',
                  }
                expiresAt: { type: string }
                coversOverage:
                  { type: boolean, description: Pays off the running period's overage first }
      responses: &creditReplies
        '200':
          description: The snapshot as it is now
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                additionalProperties: false
                properties:
                  data: { $ref: '#/components/schemas/Snapshot' }
                  meta:
                    type: object
                    required: [id, applied]
                    additionalProperties: false
                    properties:
                      id: { type: string }
                      applied: { type: boolean, description: False if the call changed nothing }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas/revoke:
    parameters: *tenant
    post:
      operationId: revoke
      summary: Withdraw what is left of a grant
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [quota, id]
              additionalProperties: false
              properties: { quota: *name, id: *id }
      responses: *creditReplies

  /tenants/{tenantId}/quotas/history:
    parameters: *tenant
    get:
      operationId: history
      summary: Usage over time, from the ledger
      parameters: &historyFields
        - &quotaRequired { name: quota, in: query, required: true, schema: { type: string } }
        - { name: step, in: query, schema: { enum: [hour, day, month], default: day } }
        - {
            name: from,
            in: query,
            schema: { type: string },
            description: 'Left out: 48 hours, 30 days or 365 days before the end',
          }
        - { name: to, in: query, schema: { type: string }, description: 'Left out: now' }
        - *groupBy
        - {
            name: where,
            in: query,
            schema: { type: string, examples: ['{"model":"large"}'] },
            description: A JSON object of dimensions. Only usage with these values counts. null means no value,
          }
      responses:
        '200':
          description: The UTC steps that have usage
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties:
                  data:
                    type: array
                    items:
                      type: object
                      required: [start, amount]
                      additionalProperties: false
                      properties:
                        start: &time { type: string, format: date-time }
                        amount: { type: integer }
                        dimensions:
                          description: With groupBy. The values are users' text
                          type: object
                          additionalProperties: { type: [string, 'null'] }
                        other:
                          description: Marks the sum of the combinations past a period's first 1,000
                          const: true
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas/history/export:
    parameters: *tenant
    get:
      operationId: exportHistory
      summary: The same history as a CSV file
      parameters: *historyFields
      responses:
        '200':
          description: Rows of start and amount. With groupBy, also dimensions as JSON, and other
          content: { text/csv: { schema: { type: string } } }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas/periods:
    parameters: *tenant
    get:
      operationId: periods
      summary: The periods of one quota, with the running one. It closes none
      parameters:
        - *quotaRequired
        - &page { name: page, in: query, schema: { type: integer, minimum: 1, default: 1 } }
        - {
            name: perPage,
            in: query,
            schema: { type: integer, minimum: 1, maximum: 100, default: 12 },
          }
      responses:
        '200':
          description: A page of them, newest first
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                additionalProperties: false
                properties:
                  data:
                    type: array
                    items:
                      allOf: [{ $ref: '#/components/schemas/PeriodFields' }]
                      unevaluatedProperties: false
                  meta:
                    type: object
                    required: [page, perPage, total]
                    additionalProperties: false
                    properties: { page: *count, perPage: *count, total: *count }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas/period:
    parameters: *tenant
    get:
      operationId: period
      summary: The period that holds a time, or 404
      parameters:
        - *quotaRequired
        - { name: at, in: query, schema: { type: string }, description: 'Left out: now' }
      responses:
        '200':
          description: The period
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties: { data: { $ref: '#/components/schemas/PeriodReport' } }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas/overrides:
    parameters: *tenant
    get:
      operationId: overrides
      summary: The overrides in force for the tenant and its subjects
      responses: &overrides
        '200':
          description: By quota, the tenant's own first
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties:
                  data:
                    &overrideList { type: array, items: { $ref: '#/components/schemas/Override' } }
        4XX: *failure
        5XX: *failure
    put:
      operationId: override
      summary: Store a limit in place of the plan's. It replaces an earlier override
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [quota, limit]
              additionalProperties: false
              properties:
                quota: *name
                limit:
                  oneOf:
                    - &givenLimit { oneOf: [{ type: integer, minimum: 0 }, { const: unlimited }] }
                    - type: object
                      required: [limit]
                      additionalProperties: false
                      properties: { limit: *givenLimit, grace: { type: number, minimum: 0 } }
                    - type: object
                      required: [rate]
                      additionalProperties: false
                      properties: { rate: *givenLimit, burst: *givenLimit }
                subject:
                  &overriddenSubject {
                    type: string,
                    description: One user or key. Left out it is the whole tenant,
                  }
                per: &overriddenPer { type: string, description: Left out it is the quota's own }
                until: *time
                reason: { type: string, maxLength: 500 }
      responses: *overrides

  /tenants/{tenantId}/quotas/overrides/remove:
    parameters: *tenant
    post:
      operationId: removeOverride
      summary: End the tenant's override, or one subject's
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [quota]
              additionalProperties: false
              properties: { quota: *name, subject: *overriddenSubject, per: *overriddenPer }
      responses:
        '200':
          description: Those that are left. "applied" is false if there was no such override
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                additionalProperties: false
                properties:
                  data: *overrideList
                  meta:
                    type: object
                    required: [applied]
                    additionalProperties: false
                    properties: { applied: { type: boolean } }
        4XX: *failure
        5XX: *failure

  /tenants/{tenantId}/quotas/changes:
    parameters: *tenant
    get:
      operationId: changes
      summary: Sets, resets, grants, revocations, overrides and refunds, from the ledger
      parameters:
        - *quotaFilter
        - { name: from, in: query, schema: { type: string }, description: Made on or after it }
        - { name: to, in: query, schema: { type: string }, description: Made before it }
        - *page
        - {
            name: perPage,
            in: query,
            schema: { type: integer, minimum: 1, maximum: 100, default: 50 },
          }
      responses:
        '200':
          description: Newest first
          content:
            application/json:
              schema:
                type: object
                required: [data]
                additionalProperties: false
                properties:
                  { data: { type: array, items: { $ref: '#/components/schemas/Change' } } }
        4XX: *failure
        5XX: *failure

components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
    basic: { type: http, scheme: basic, description: The token is the password }

  parameters:
    tenantId:
      name: tenantId
      in: path
      required: true
      description: The id, percent-encoded, or "-" with the id in the query
      schema: { type: string }
    id:
      name: id
      in: query
      description: For an id that a path cannot hold, such as ".."
      schema: { type: string }

  responses:
    Failure:
      description: >-
        401 without credentials, 403 for a write from another site, 404 for an unknown tenant or
        period, 409 for usage that is not as expected, 422
        for wrong input, 500 for a fault in the app or its set-up, 501 with the ledger off, and 503
        while the store or the ledger is unreachable
      content:
        application/json:
          schema:
            type: object
            required: [errors]
            additionalProperties: false
            properties:
              errors:
                type: array
                minItems: 1
                items:
                  type: object
                  required: [code, message]
                  additionalProperties: false
                  properties:
                    {
                      code: { type: string },
                      message: { type: string },
                      matches: { $ref: '#/components/schemas/NearMatches' },
                    }

  schemas:
    Limit: { type: [integer, 'null'], minimum: 0, description: Null is unlimited }

    StatusFields:
      type: object
      required: [quota, limit, used, held, remaining, resetAt, credits, overage]
      properties:
        quota: *name
        limit: &limit { $ref: '#/components/schemas/Limit' }
        used: *count
        held: *count
        remaining: *limit
        resetAt: &timeOrNull { type: [string, 'null'], format: date-time }
        credits: *count
        overage: *count
        blockedUntil: *time

    Snapshot:
      type: object
      required: [plan, limits, usage, statuses]
      additionalProperties: false
      properties:
        plan: *name
        limits: { type: object, additionalProperties: *limit }
        usage: { type: object, additionalProperties: *count }
        statuses:
          type: array
          items:
            allOf: [{ $ref: '#/components/schemas/StatusFields' }]
            unevaluatedProperties: false

    Meter:
      unevaluatedProperties: false
      allOf:
        - $ref: '#/components/schemas/StatusFields'
        - type: object
          required: [label, unit, state, freesAt]
          properties:
            label: &label { type: string, description: The label in the config or else the name }
            unit: &unit { type: [string, 'null'], description: What the quota counts }
            state:
              enum: [ok, spent, refusing, blocked]
              description: '"spent": nothing remains, yet calls are admitted, as under grace'
            freesAt:
              type: [string, 'null']
              format: date-time
              description: >-
                When one more unit is admitted, or the next second if only slots or holds are in the
                way. Null if it is now, or if waiting cannot help

    Tenant:
      type: object
      required: [id, name]
      additionalProperties: false
      properties: { id: { type: string }, name: &textOrNull { type: [string, 'null'] } }

    Refusal:
      type: object
      required: [tenant, quota, subject, since, last, count, meter]
      additionalProperties: false
      properties:
        tenant: &tenantOrNull { oneOf: [{ $ref: '#/components/schemas/Tenant' }, { type: 'null' }] }
        quota: *name
        subject: *textOrNull
        since: *time
        last: *time
        count: *count
        meter: { oneOf: [{ $ref: '#/components/schemas/Meter' }, { type: 'null' }] }

    RefusalMeta:
      type: object
      required: [page, perPage, total, stillRefused, isFull, startedAt]
      additionalProperties: false
      properties:
        page: *count
        perPage: *count
        total: *count
        stillRefused: *count
        isFull: { type: boolean, description: The list has no more room and some may be missing }
        startedAt:
          type: [string, 'null']
          format: date-time
          description: When the lists began, if that was under 24 hours ago

    NearMatches:
      description: Other subjects that may have been meant, each with usage or a block
      type: array
      items:
        type: object
        required: [tenant, per, subject]
        additionalProperties: false
        properties: { tenant: *tenantOrNull, per: *name, subject: *name }

    TenantReport:
      type: object
      required: [tenant, plan, meters, refused]
      additionalProperties: false
      properties:
        tenant: { $ref: '#/components/schemas/Tenant' }
        plan: *name
        meters: &meters { type: array, items: { $ref: '#/components/schemas/Meter' } }
        refused: &refusals { type: array, items: { $ref: '#/components/schemas/Refusal' } }

    SubjectReport:
      type: object
      required: [tenant, per, subject, meters, counted, matches]
      additionalProperties: false
      properties:
        tenant: *tenantOrNull
        per: *name
        subject: *name
        meters: *meters
        counted: { type: boolean, description: It had usage or a block when the request came }
        matches: { $ref: '#/components/schemas/NearMatches' }

    UsagePage:
      type: object
      required: [data, meta]
      additionalProperties: false
      properties:
        data:
          type: array
          items:
            type: object
            required: [tenant, plan, meter]
            additionalProperties: false
            properties:
              tenant: { $ref: '#/components/schemas/Tenant' }
              plan: *name
              meter: { $ref: '#/components/schemas/Meter' }
        meta:
          type: object
          required: [page, perPage, total]
          additionalProperties: false
          properties: { page: *count, perPage: *count, total: *count }

    Overview:
      type: object
      required: [health, nearest, refused, refusedMeta, lists, global]
      additionalProperties: false
      properties:
        health: { $ref: '#/components/schemas/Health' }
        nearest: { $ref: '#/components/schemas/UsagePage' }
        refused: *refusals
        refusedMeta: { $ref: '#/components/schemas/RefusalMeta' }
        lists: { enum: [read, partial, unread], description: Whether their rows could be read }
        global: *meters

    Health:
      type: object
      required: [store, ledger]
      additionalProperties: false
      properties:
        store:
          type: object
          required: [name, state, downSince, buffered, problems]
          additionalProperties: false
          properties:
            name: *name
            state: { enum: [up, down, refused, faulty] }
            partly: { const: true, description: It is down but some nodes of the cluster answer }
            downSince: *timeOrNull
            buffered: *count
            problems: { type: array, items: { type: string } }
        ledger:
          type: object
          required: [state]
          additionalProperties: false
          properties: { state: { enum: [up, down, refused, faulty, 'off'] } }
        deliveries:
          description: Only with a destination, and while the ledger answers
          type: object
          required: [setAside, retrying]
          additionalProperties: false
          properties: { setAside: *count, retrying: *count }

    FailedDelivery:
      type: object
      required:
        [
          id,
          destination,
          state,
          cause,
          reason,
          attempts,
          failedAt,
          actor,
          tenantId,
          customer,
          quota,
          periodStart,
          periodEnd,
          timestamp,
          usage,
          included,
          credits,
          overage,
        ]
      additionalProperties: false
      properties:
        id: { type: string }
        destination: { type: string }
        state: { enum: [failed, dismissed] }
        cause:
          enum: [late, refused, unknown]
          description: A late or refused change was not billed. An unknown one may have been
        reason: { type: string }
        attempts: *count
        failedAt: { type: string, format: date-time }
        actor: { type: [string, 'null'], description: Who last retried or dismissed it }
        tenantId: { type: string }
        tenantName: *textOrNull
        customer: { type: [string, 'null'] }
        quota: { type: string }
        periodStart: { type: string, format: date-time }
        periodEnd: { type: string, format: date-time }
        timestamp: { type: string, format: date-time }
        usage: { type: number, description: Each figure is a difference and can be negative }
        included: { type: number }
        credits: { type: number }
        overage: { type: number }

    PlanTable:
      type: object
      required: [defaultPlan, ledger, delivers, searches, quotas, plans]
      additionalProperties: false
      properties:
        defaultPlan: *name
        ledger: { type: boolean }
        delivers: { type: boolean, description: The config has a destination }
        searches: { type: boolean, description: The config has tenants.search }
        quotas:
          type: array
          items:
            type: object
            required: [name, label, unit, mode, window, per, counts, resets, shared, takesCredits]
            additionalProperties: false
            properties:
              name: *name
              label: *label
              unit: *unit
              mode: *name
              window: *textOrNull
              per: *name
              counts: { type: string, description: How it counts in a few words }
              resets: { type: boolean, description: Usage drops to zero when a window ends }
              shared: { type: boolean, description: Counted across tenants }
              takesCredits: { type: boolean }
              billed: { type: boolean, description: Usage above the limit is overage in the export }
              drawsOn: *textOrNull
              dimensions: { type: array, items: *name }
              onOutage: { enum: [fail-open, fail-closed] }
        plans:
          type: array
          items:
            type: object
            required: [name, features, limits]
            additionalProperties: false
            properties:
              name: *name
              features: { type: array, items: *name }
              limits:
                type: object
                additionalProperties:
                  type: object
                  required: [limit, grace, text]
                  additionalProperties: false
                  properties: { limit: *limit, grace: { type: number }, rate: *limit, text: *name }

    Grant:
      type: object
      required: [quota, id, amount, remaining, expiresAt]
      additionalProperties: false
      properties:
        quota: *name
        id: { type: string }
        amount: *count
        remaining: *count
        expiresAt: *timeOrNull

    PeriodFields:
      description: The figures are the sums of the period's rows in the export, once those are all there
      type: object
      required: [start, end, timeZone, running, usage, included, credits, overage, limit]
      properties:
        start: *time
        end: *time
        timeZone: *name
        running: { type: boolean }
        usage: *count
        included: *count
        credits: *count
        overage: *count
        limit: { type: [integer, 'null'], description: Null if none applies to the whole period }
        peak: *count

    PeriodReport:
      unevaluatedProperties: false
      allOf:
        - $ref: '#/components/schemas/PeriodFields'
        - type: object
          required: [quota, rows, openingOverride, drawnBy]
          properties:
            quota: *name
            rows:
              description: What exports have given of it so far, as in JSON Lines
              type: array
              items: { type: object }
            openingOverride:
              description: The override from before the period that was in force at its start
              oneOf: [{ $ref: '#/components/schemas/Change' }, { type: 'null' }]
            drawnBy:
              description: For a pool, each quota that draws on it, in that quota's own units
              type: array
              items:
                type: object
                required: [quota, usage, credits]
                additionalProperties: false
                properties: { quota: *name, usage: *count, credits: *count }

    OverrideLimit:
      oneOf:
        - *limit
        - type: object
          required: [limit, grace]
          additionalProperties: false
          properties: { limit: *limit, grace: { type: number } }
        - type: object
          required: [rate, burst]
          additionalProperties: false
          properties: { rate: *limit, burst: *limit }

    Override:
      type: object
      required: [quota, limit, subjects, until, actor, reason, setAt]
      additionalProperties: false
      properties:
        quota: *name
        limit: &overrideLimit { $ref: '#/components/schemas/OverrideLimit' }
        subjects: { type: [object, 'null'], additionalProperties: { type: string } }
        until: *timeOrNull
        actor: *textOrNull
        reason: *textOrNull
        setAt: *time

    Change:
      type: object
      required: [action, quota, amount, actor, at]
      additionalProperties: false
      properties:
        action: { enum: [set, reset, grant, revoke, refund, override, removeOverride] }
        quota: *name
        subject: { type: string }
        amount: { type: integer, description: How far usage or credits went up or down }
        actor: *textOrNull
        at: *time
        value: { type: integer, description: What the usage was set to }
        grantId: { type: string }
        limit: *overrideLimit
        reason: { type: string }
        expiresAt: *time
