import { createWriteStream } from 'node:fs'
import { rename, rm } from 'node:fs/promises'
import type { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import type { BillingRow } from '../src/ledger/billing_export.js'
import { formatExport } from '../src/ledger/export_formats.js'
import { QuotaCommand, count, escapeControls } from './quota_command.js'

const REPORT_EVERY = 10_000

export default class Export extends QuotaCommand {
  static commandName = 'quotas:export'
  static description = 'Export the usage and overage of closed periods from the ledger'

  @flags.string({ description: 'The file to write. Left out, rows go to standard output' })
  declare output: string | undefined

  @flags.string({ description: 'csv (the default) or jsonl' })
  declare format: string | undefined

  @flags.string({ description: 'Periods that start on or after this date' })
  declare from: string | undefined

  @flags.string({ description: 'Periods that start before this date' })
  declare to: string | undefined

  @flags.string({ description: 'Rows closed from this time on, corrections included' })
  declare since: string | undefined

  @flags.string({ description: "One tenant's id" })
  declare tenant: string | undefined

  @flags.string({ description: "One quota's name" })
  declare quota: string | undefined

  @flags.string({ description: 'Dimensions to break each row down by, such as model,apiKey' })
  declare groupBy: string | undefined

  #rows = 0

  protected async perform(operator: Operator): Promise<void> {
    const { output, from, to, since, tenant, quota, groupBy } = this
    const typed = this.format ?? (output?.toLowerCase().endsWith('.jsonl') ? 'jsonl' : undefined)
    const { format, rows, isGrouped } = await operator.export({
      format: typed,
      from,
      to,
      since,
      tenant,
      quota,
      groupBy,
    })

    const counted = this.#counted(rows, !output && process.stdout.isTTY)
    const text = formatExport(counted, format, isGrouped)
    if (output) await this.#save(text, output)
    else await pipeline(text, process.stdout, { end: false })
    this.logger.logError(`Rows exported: ${count(this.#rows)}`)
  }

  /** Progress goes to standard error, so that standard output holds rows alone. */
  async *#counted(rows: AsyncIterable<BillingRow>, onScreen: boolean): AsyncIterable<BillingRow> {
    for await (const row of rows) {
      yield onScreen ? { ...row, tenantId: escapeControls(row.tenantId) } : row
      if (++this.#rows % REPORT_EVERY === 0) this.logger.logError(`${count(this.#rows)} rows...`)
    }
  }

  /** Writes to a temporary file first, so that a billing job never reads half a file. */
  async #save(text: Readable, path: string): Promise<void> {
    const partial = `${path}.${process.pid}.partial`
    try {
      await pipeline(text, createWriteStream(partial))
      await rename(partial, path)
    } finally {
      await rm(partial, { force: true })
    }
  }
}
