import { args, flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import { QuotaCommand, count, moment } from './quota_command.js'

export default class Periods extends QuotaCommand {
  static commandName = 'quotas:periods'
  static description = "List a tenant's periods, and what was included, paid by credits and over"

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @args.string({ description: "The quota's name" })
  declare quota: string

  @flags.string({ description: 'Which page of 12, from the newest' })
  declare page: string | undefined

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(operator: Operator): Promise<void> {
    const { quota, page } = this
    const { data, meta } = await operator.periods.list(this.tenant, { quota, page })
    if (this.json) return this.printJson(data)
    if (meta.total === 0) return this.logger.log('The ledger has no periods of this quota')

    const head = ['From', 'Until', 'Usage', 'Included', 'Credits', 'Overage', 'Limit', 'Notes']
    const table = this.ui.table().head(head)
    for (const { start, end, usage, included, credits, overage, limit, peak, running } of data) {
      const figures = [usage, included, credits, overage, limit].map((figure) => ({
        content: figure === null ? '' : count(figure),
        hAlign: 'right' as const,
      }))
      const notes = [running && 'running', peak && `peak ${count(peak)}`].filter(Boolean)
      table.row([moment(start), moment(end), ...figures, notes.join(', ')])
    }
    table.render()
    this.logger.log(`Page ${meta.page} of ${Math.ceil(meta.total / meta.perPage)}`)
  }
}
