// Keeps a journal to about one sum for each tenant, quota and hour while SQL is unreachable.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { changeLine, levelLine, sumsLine } from '../core/journal_records.js'
import type { LooseLines } from '../stores/contract.js'
import { Aggregator, type Group, type Levels, type Total } from './aggregator.js'

/** An hour with more totals than this is not merged further, which bounds the work of a run. */
const MOST_OPEN_TOTALS = 150_000
const RECORDS_PER_PAGE = 1000

/** Every tenant's first total comes before any second one, so each keeps the order of its own. */
function toPage(tenants: Total[][]): string {
  const ranks: Map<Group, Total[]>[] = []
  for (const totals of tenants) {
    totals.forEach((total, rank) => {
      const groups = (ranks[rank] ??= new Map())
      if (!groups.get(total.group)?.push(total)) groups.set(total.group, [total])
    })
  }
  return ranks
    .flatMap((groups) => Array.from(groups, ([group, sums]) => sumsLine({ ...group, sums })))
    .join('\n')
}

function levelLines({ label, at, peak, level, name }: Levels): string {
  return [...new Set([peak, level])].map((one) => levelLine(label, at, one, name)).join('\n')
}

function addPages<T>(pages: string[], records: T[], toText: (record: T) => string): void {
  for (let from = 0; from < records.length; from += RECORDS_PER_PAGE)
    pages.push(
      records
        .slice(from, from + RECORDS_PER_PAGE)
        .map(toText)
        .join('\n')
    )
}

export async function compact({ pages, replace }: LooseLines): Promise<void> {
  const aggregator = new Aggregator()
  await aggregator.addAll(pages)

  const { changes, lastHour, size } = aggregator
  const openFrom = size <= MOST_OPEN_TOTALS ? lastHour : Infinity
  const isOpen = ({ group }: Total): boolean => group.hour >= openFrom
  const [final, rest]: string[][] = [[], []]
  for (const slice of aggregator.slices()) {
    final.push(toPage(slice.map((totals) => totals.filter((total) => !isOpen(total)))))
    rest.push(toPage(slice.map((totals) => totals.filter(isOpen))))
    await nextTurn()
  }
  addPages(final, changes, ({ audit, at, amount }) => changeLine(audit, at, amount))
  // Levels keep their order, because the last one stands.
  const levels = [...aggregator.levels.values()]
  const open = levels.splice(levels.findLastIndex(({ at }) => at < openFrom) + 1)
  addPages(final, levels, levelLines)
  addPages(rest, open, levelLines)
  await replace(final.filter(Boolean), rest.filter(Boolean))
}
