import { Readable, pipeline } from 'node:stream'
import { stringify } from 'csv-stringify'
import { escapeControls, escapeUnit } from '../core/escapes.js'
import type { HistoryPoint } from '../core/types.js'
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
  'peak',
]

/** A spreadsheet that splits at semicolons ignores the quotes, and would start a cell after one. */
const CELL_BREAKS = /;|,(?=[\s=+@-])/g

/** Has nothing that a terminal would act on, and still parses to the same value. */
function toJson(value: unknown): string {
  return escapeControls(JSON.stringify(value))
}

async function* jsonLines(rows: AsyncIterable<BillingRow>): AsyncIterable<string> {
  for await (const row of rows) yield `${toJson(row)}\n`
}

/**
 * Rows as a stream of text. In CSV, an id that a spreadsheet would run as a formula gets a `'`. A
 * breakdown is one cell of JSON, which starts with `[`, so no value in it can start a formula.
 */
export function formatExport(
  rows: AsyncIterable<BillingRow>,
  format: ExportFormat,
  isGrouped: boolean = false
): Readable {
  if (format === 'jsonl') return Readable.from(jsonLines(rows), { objectMode: false })
  return toCsv(rows, isGrouped ? [...COLUMNS, 'breakdown'] : COLUMNS)
}

/** CSV, in which a point's dimensions are one cell of JSON. */
export function formatHistory(points: HistoryPoint[]): Readable {
  const grouping = points[0]?.dimensions ? ['dimensions', 'other'] : []
  return toCsv(Readable.from(points), ['start', 'amount', ...grouping])
}

function toCsv(rows: AsyncIterable<object>, columns: string[]): Readable {
  const csv = stringify({
    header: true,
    columns,
    escape_formulas: true,
    cast: {
      date: (date) => date.toISOString(),
      object: (breakdown) => toJson(breakdown).replace(CELL_BREAKS, escapeUnit),
      // A negative number must not be escaped as a formula.
      number: (value) => ({ value: String(value), escape_formulas: false }),
    },
  })
  // The callback can ignore errors: `pipeline` destroys `csv` with them, so the reader sees them.
  return pipeline(rows, csv, () => {})
}
