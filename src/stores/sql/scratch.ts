// A private, empty copy of some tables, for `quotas.fake()`. Nothing in the app's own tables, and
// no lock or transaction on them, can meet it.
import { randomBytes } from 'node:crypto'
import { POSTGRES, SQLITE, type Dialect } from './dialects.js'
import type { Knex, SqlConfig } from './pool.js'
import type { Tables } from './schema.js'
import type { Session } from './session.js'

/** A step of the schema with all that come before it, in order. */
export function withEarlier(last: Tables | undefined): Tables[] {
  return last ? [...withEarlier(last.follows), last] : []
}

/** SQLite gets a database in memory. A server gets tables whose names start with `scratch`. */
export function scratchConfig(config: SqlConfig, dialect: Dialect): SqlConfig {
  const own = { ...config, findAppPool: undefined, findTestTransaction: undefined }
  // Short, since MySQL allows an index's name only 64 characters.
  if (dialect !== SQLITE) return { ...own, scratch: `qfake${randomBytes(4).toString('hex')}_` }
  const filename = config.client === 'libsql' ? 'file::memory:' : ':memory:'
  return { ...own, connection: { filename }, replicas: undefined } as SqlConfig
}

/**
 * Rewrites a statement for the copy. On PostgreSQL its tables go with their connection. MySQL
 * cannot join a temporary table to itself, so there they are real ones, and have to be dropped.
 */
export function toScratch(sql: string, prefix: string, dialect: Dialect): string {
  const renamed = sql.replace(/\bquota_/g, prefix)
  return dialect === POSTGRES ? renamed.replace(/^create table/, 'create temporary table') : renamed
}

export async function createScratch(session: Session, knex: Knex, last: Tables): Promise<void> {
  for (const tables of withEarlier(last)) {
    const statements = tables.create(knex.schema as never).toSQL() as unknown as { sql: string }[]
    for (const { sql } of statements) await session.query(sql)
  }
}

export function dropScratch({ scratch }: SqlConfig): (session: Session) => Promise<void> {
  return async (session) => {
    if (session.dialect === POSTGRES) return
    const names = (await session.query(`show tables like '${scratch}%'`)).flatMap(Object.values)
    if (names.length > 0) await session.query(`drop table ${names}`)
  }
}
