// Keeps a journal to about one sum for each tenant, quota and hour while SQL is unreachable.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { changeLine, sumsLine } from '../core/journal_records.js'
import type { LooseLines } from '../stores/contract.js'
import { Aggregator, type Group, type Total } from './aggregator.js'

/** An hour with more totals than this is not merged further, which bounds the work of a run. */
const MOST_OPEN_TOTALS = 150_000
const CHANGES_PER_PAGE = 1000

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

export async function compact({ pages, replace }: LooseLines): Promise<void> {
  const aggregator = new Aggregator()
  await aggregator.addAll(pages)

  const { changes, lastHour, size } = aggregator
  const isOpen = ({ group }: Total): boolean => group.hour === lastHour && size <= MOST_OPEN_TOTALS
  const [final, rest]: string[][] = [[], []]
  for (const slice of aggregator.slices()) {
    final.push(toPage(slice.map((totals) => totals.filter((total) => !isOpen(total)))))
    rest.push(toPage(slice.map((totals) => totals.filter(isOpen))))
    await nextTurn()
  }
  for (let from = 0; from < changes.length; from += CHANGES_PER_PAGE) {
    const page = changes.slice(from, from + CHANGES_PER_PAGE)
    final.push(page.map(({ audit, at, amount }) => changeLine(audit, at, amount)).join('\n'))
  }
  await replace(final.filter(Boolean), rest.filter(Boolean))
}
