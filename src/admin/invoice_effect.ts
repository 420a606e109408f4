// What a reset or a correction does to the bill, in words that the dashboard and the commands share.
import type { QuotaDescription } from './replies.js'

type Terms = Pick<QuotaDescription, 'label' | 'billed' | 'drawsOn'>
/** `remaining` is `null` in JSON if it is unlimited. */
type Standing = { used: number; overage: number; remaining: number | null }

const count = (value: number): string => value.toLocaleString('en')

/** Nothing if the bill stays as it is. */
export function resetEffect({ label, billed }: Terms, { overage }: Standing): string | undefined {
  if (!billed || overage === 0) return
  return (
    `The running period's ${count(overage)} of ${label} overage comes off the invoice, ` +
    'and counts as included.'
  )
}

/** Nothing for a quota that cannot have overage, or if the usage stays as it is. */
export function setEffect(terms: Terms, standing: Standing, value: number): string | undefined {
  const { used, overage, remaining } = standing
  const change = value - used
  if (!terms.billed || change === 0) return
  const usage = `On the invoice, usage ${change > 0 ? 'rises' : 'falls'} by ${count(Math.abs(change))}`
  if (change < 0) {
    if (terms.drawsOn) return `${usage}. Its pool gets back what it paid for that.`
    if (overage === 0) return `${usage}.`
    const left = count(Math.max(0, overage + change))
    return `${usage}, and the running period's overage from ${count(overage)} to ${left}.`
  }
  // Holds lower `remaining`, and a rolling day caps its overage, so this is only an upper bound.
  const uncovered = change - (remaining ?? Infinity)
  if (uncovered <= 0) return `${usage}, which the plan or credits cover.`
  const payer = terms.drawsOn ? 'is charged to its pool' : 'is new overage'
  return `${usage}, and up to ${count(uncovered)} of that ${payer}.`
}
