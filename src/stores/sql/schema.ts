import type { BaseSchema } from '@adonisjs/lucid/schema'
import { findDialect, type Dialect } from './dialects.js'

type Schema = BaseSchema['schema']

type Table = Parameters<Parameters<Schema['createTable']>[1]>[0]

/** A step of the schema, for a migration's `up` and `down`. */
export type Tables = {
  /** The `configure` flag that publishes their migration. */
  flag: string
  /** The step that has to come before it. */
  follows?: Tables
  create(schema: Schema): Schema
  drop(schema: Schema): Schema
}

function dialectFor(schema: Schema): Dialect {
  return findDialect((schema as unknown as { client: { dialect: string } }).client.dialect)
}

function dropAll(...names: string[]): Tables['drop'] {
  return (schema) => names.reduce((builder, name) => builder.dropTableIfExists(name), schema)
}

function tenantAndQuota(table: Table, { ascii }: Dialect): void {
  table.specificType('tenant', ascii(100)).notNullable()
  table.specificType('quota', ascii(100)).notNullable()
}

/** Sums can overflow a bigint, and one failed row would stop the whole ledger. */
function sums(table: Table, ...names: string[]): void {
  for (const name of names) table.decimal(name, 38, 0).notNullable().defaultTo(0)
}

// In table and column names, "parcel" means a journal segment.

export const storeTablesV1: Tables = {
  flag: '--store=database',
  create(schema) {
    const { ascii, longText } = dialectFor(schema)
    return schema
      .createTable('quota_records', (table) => {
        table.specificType('id', ascii(400)).notNullable().primary()
        table.specificType('content', longText).notNullable()
        table.bigInteger('expires_at').notNullable().index()
      })
      .createTable('quota_journal', (table) => {
        table.bigIncrements('id')
        table.specificType('parcel', ascii(64)).index()
        table.specificType('content', longText).notNullable()
      })
  },
  drop: dropAll('quota_records', 'quota_journal'),
}

export const ledgerTablesV1: Tables = {
  flag: '--with=ledger',
  create(schema) {
    const dialect = dialectFor(schema)
    const { ascii, longText } = dialect
    const period = (table: Table): void => {
      tenantAndQuota(table, dialect)
      table.bigInteger('starts_at').notNullable()
      table.bigInteger('ends_at').notNullable()
      table.bigInteger('plan_limit')
      table.specificType('full_names', longText)
      table.integer('revision').notNullable().defaultTo(0)
    }

    return schema
      .createTable('quota_usage', (table) => {
        tenantAndQuota(table, dialect)
        table.bigInteger('starts_at').notNullable().index()
        sums(table, 'amount')
        table.primary(['tenant', 'quota', 'starts_at'])
      })
      .createTable('quota_periods', (table) => {
        period(table)
        sums(table, 'amount', 'covered', 'stated_amount', 'stated_overage')
        table.bigInteger('charged_at').notNullable().defaultTo(0)
        table.smallint('changed').notNullable()
        table.index(['changed', 'ends_at'])
        table.primary(['tenant', 'quota', 'starts_at'])
      })
      .createTable('quota_statements', (table) => {
        table.bigIncrements('id')
        period(table)
        sums(table, 'amount', 'overage')
        table.bigInteger('closed_at').notNullable().index()
        table.unique(['tenant', 'quota', 'starts_at', 'revision'])
      })
      .createTable('quota_changes', (table) => {
        table.bigIncrements('id')
        tenantAndQuota(table, dialect)
        table.bigInteger('made_at').notNullable().index()
        table.bigInteger('amount').notNullable()
        table.specificType('details', longText).notNullable()
        table.index(['tenant', 'id'])
      })
      .createTable('quota_backups', (table) => {
        table.specificType('id', ascii(400)).notNullable().primary()
        table.specificType('content', longText)
        table.bigInteger('expires_at').notNullable()
      })
      .createTable('quota_parcels', (table) => {
        table.specificType('id', ascii(64)).notNullable().primary()
        table.specificType('source', ascii(100)).notNullable()
        table.bigInteger('position').notNullable()
        table.index(['source', 'position'])
      })
  },
  drop: dropAll(
    'quota_usage',
    'quota_periods',
    'quota_statements',
    'quota_changes',
    'quota_backups',
    'quota_parcels'
  ),
}

/** What format 2 adds to `ledgerTablesV1`. The package moves the rows itself, when it next starts. */
export const ledgerTablesV2: Tables = {
  flag: '--with=ledger',
  follows: ledgerTablesV1,
  create(schema) {
    const dialect = dialectFor(schema)
    const { ascii, longText } = dialect
    const combination = (table: Table): void => {
      tenantAndQuota(table, dialect)
      table.specificType('combination', ascii(27)).notNullable()
      table.specificType('dimensions', longText).notNullable()
      sums(table, 'amount')
    }

    return schema
      .alterTable('quota_statements', (table) => {
        sums(table, 'credits')
        table.bigInteger('peak')
        table.specificType('time_zone', ascii(64))
      })
      .alterTable('quota_backups', (table) => table.index(['expires_at']))
      .createTable('quota_pending', (table) => {
        table.specificType('id', ascii(100)).notNullable().primary()
        table.specificType('source', ascii(100)).notNullable()
        table.specificType('content', longText).notNullable()
      })
      .createTable('quota_totals', (table) => {
        tenantAndQuota(table, dialect)
        table.specificType('counter_type', ascii(20)).notNullable()
        table.bigInteger('period').notNullable()
        table.integer('part').notNullable()
        for (const name of ['starts_at', 'ends_at', 'latest_end', 'first_at', 'last_at']) {
          table.bigInteger(name).notNullable()
        }
        table.bigInteger('plan_limit')
        table.specificType('time_zone', ascii(64))
        table.specificType('full_names', longText)
        sums(table, 'included', 'credits', 'overage')
        sums(table, 'stated_included', 'stated_credits', 'stated_overage')
        for (const name of ['row_start', 'row_end']) table.bigInteger(name)
        table.bigInteger('cut_at')
        for (const name of ['first_level', 'last_level', 'peak', 'stated_peak'])
          table.bigInteger(name)
        table.integer('revision').notNullable().defaultTo(0)
        table.smallint('changed').notNullable()
        table.smallint('undelivered').notNullable().defaultTo(1)
        table.specificType('delivered', longText)
        table.primary(['tenant', 'quota', 'counter_type', 'period', 'part'])
        table.index(['undelivered', 'tenant'])
        table.index(['changed', 'tenant', 'quota'])
        table.index(['tenant', 'cut_at'])
        table.index(['tenant', 'quota', 'latest_end'])
      })
      .createTable('quota_destinations', (table) => {
        table.specificType('destination', ascii(40)).notNullable()
        table.specificType('quota', ascii(100)).notNullable()
        table.bigInteger('since').notNullable()
        table.bigInteger('missed').notNullable()
        table.primary(['destination', 'quota'])
      })
      .createTable('quota_deliveries', (table) => {
        table.specificType('id', ascii(40)).notNullable().primary()
        table.specificType('destination', ascii(40)).notNullable()
        tenantAndQuota(table, dialect)
        table.specificType('total', ascii(27)).notNullable()
        table.specificType('full_names', longText)
        for (const name of ['starts_at', 'ends_at', 'used_at', 'due_at'])
          table.bigInteger(name).notNullable()
        sums(table, 'amount', 'credits', 'overage')
        table.specificType('state', ascii(10)).notNullable()
        table.specificType('claim', ascii(36))
        table.integer('attempts').notNullable()
        for (const name of ['first_sent_at', 'last_sent_at']) table.bigInteger(name)
        table.specificType('details', longText).notNullable()
        table.index(['state', 'destination', 'due_at'])
        table.index(['tenant', 'state'])
      })
      .createTable('quota_usage_dimensions', (table) => {
        combination(table)
        table.smallint('hours').notNullable()
        table.bigInteger('starts_at').notNullable().index()
        table.primary(['tenant', 'quota', 'hours', 'starts_at', 'combination'])
      })
      .createTable('quota_total_dimensions', (table) => {
        table.specificType('id', ascii(128)).notNullable().primary()
        table.specificType('total', ascii(255)).notNullable().index()
        table.specificType('dimensions', longText).notNullable()
        table.bigInteger('ends_at').notNullable().index()
        sums(table, 'amount', 'stated')
      })
      .createTable('quota_statement_dimensions', (table) => {
        combination(table)
        table.bigInteger('starts_at').notNullable()
        table.integer('revision').notNullable()
        table.bigInteger('closed_at').notNullable().index()
        table.primary(['tenant', 'quota', 'starts_at', 'revision', 'combination'])
      })
  },
  drop: (schema) =>
    schema
      .dropTableIfExists('quota_statement_dimensions')
      .dropTableIfExists('quota_total_dimensions')
      .dropTableIfExists('quota_usage_dimensions')
      .dropTableIfExists('quota_deliveries')
      .dropTableIfExists('quota_destinations')
      .dropTableIfExists('quota_totals')
      .dropTableIfExists('quota_pending')
      .alterTable('quota_backups', (table) => table.dropIndex(['expires_at']))
      .alterTable('quota_statements', (table) => table.dropColumns('credits', 'peak', 'time_zone')),
}
