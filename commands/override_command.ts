import type { Override } from '../src/core/types.js'
import { QuotaCommand, count, escapeControls, moment } from './quota_command.js'

function describeLimit(limit: Override['limit']): string {
  if (typeof limit === 'number') return count(limit)
  if ('rate' in limit) return `${count(limit.rate)}, burst ${count(limit.burst)}`
  return `${count(limit.limit)}, grace ${limit.grace}`
}

/** A command that ends with the tenant's overrides. */
export abstract class OverrideCommand extends QuotaCommand {
  protected printOverrides(overrides: Override[]): void {
    if (overrides.length === 0) return this.logger.log('The tenant has no overrides')
    const table = this.ui.table().head(['Quota', 'For', 'Limit', 'Until', 'By', 'Reason'])
    for (const { quota, subjects, limit, until, actor, reason } of overrides) {
      const whose = subjects ? Object.entries(subjects)[0].join('=') : 'the tenant'
      const cells = [quota, whose, describeLimit(limit), until && moment(until), actor, reason]
      table.row(cells.map((cell) => escapeControls(cell ?? '')))
    }
    table.render()
  }
}
