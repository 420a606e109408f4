import { Readable, pipeline } from 'node:stream'
import { stringify } from 'csv-stringify'
import type { BillingRow } from './billing_export.js'

export const EXPORT_FORMATS = ['csv', 'jsonl'] as const
export type ExportFormat = (typeof EXPORT_FORMATS)[number]

const COLUMNS: (keyof BillingRow)[] = [
  'id',
  'tenantId',
  'quota',
  'periodStart',
  'periodEnd',
  'revision',
  'usage',
  'overage',
  'limit',
  'closedAt',
  'included',
  'credits',
]

async function* jsonLines(rows: AsyncIterable<BillingRow>): AsyncIterable<string> {
  for await (const row of rows) yield `${JSON.stringify(row)}\n`
}

/** Rows as a stream of text. In CSV, an id that a spreadsheet would run as a formula gets a `'`. */
export function formatExport(rows: AsyncIterable<BillingRow>, format: ExportFormat): Readable {
  if (format === 'jsonl') return Readable.from(jsonLines(rows), { objectMode: false })
  const csv = stringify({
    header: true,
    columns: COLUMNS,
    escape_formulas: true,
    cast: {
      date: (date) => date.toISOString(),
      // A negative number must not be escaped as a formula.
      number: (value) => ({ value: String(value), escape_formulas: false }),
    },
  })
  // The callback can ignore errors: `pipeline` destroys `csv` with them, so the reader sees them.
  return pipeline(rows, csv, () => {})
}
