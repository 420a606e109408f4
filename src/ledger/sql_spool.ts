import type { Bundle } from '../client/bundle.js'
import type { SpoolPlace } from '../client/spool.js'
import { keyPart } from '../core/keys.js'
import type { Database } from '../stores/sql/database.js'

/** A row of `quota_pending` for each bundle. Unlike a file, it outlives the machine. */
export class SqlSpool implements SpoolPlace {
  #database: Database
  #source: string

  /** `source` names the store. */
  constructor(database: Database, source: string) {
    this.#database = database
    this.#source = keyPart(source)
  }

  async save({ id, bytes }: Bundle): Promise<void> {
    const sql = 'insert into quota_pending (id, source, content) values (?, ?, ?)'
    await this.#database.write(sql, id, this.#source, bytes.toString('base64'))
  }

  async load(id: string): Promise<Buffer | undefined> {
    const [row] = await this.#database.query('select content from quota_pending where id = ?', id)
    return row && Buffer.from(row.content, 'base64')
  }

  async remove(id: string): Promise<void> {
    await this.#database.write('delete from quota_pending where id = ?', id)
  }

  async list(): Promise<string[]> {
    const sql = 'select id from quota_pending where source = ?'
    return (await this.#database.query(sql, this.#source)).map(({ id }) => id)
  }
}
