import { args, flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import type { Operator } from '../src/admin/operator.js'
import { show } from '../src/core/errors.js'
import { InvalidInputException } from '../src/core/exceptions.js'
import { matchName } from '../src/core/input.js'
import type { SetAsidePage } from '../src/delivery/set_aside.js'
import { QuotaCommand, count, escapeControls, moment } from './quota_command.js'

export default class Deliveries extends QuotaCommand {
  static commandName = 'quotas:deliveries'
  static description = 'List, retry or dismiss usage that was not delivered for billing'

  @args.string({ description: 'list, retry or dismiss', default: 'list' })
  declare action: string

  @args.spread({ description: 'The ids to retry or dismiss', required: false })
  declare ids: string[] | undefined

  @flags.string({ description: "List only this tenant's" })
  declare tenant: string | undefined

  @flags.boolean({ description: 'List those that were dismissed' })
  declare dismissed: boolean | undefined

  @flags.string({ description: 'Which page of 100 to list' })
  declare page: string | undefined

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(operator: Operator, admin: Admin): Promise<void> {
    const { tenant, dismissed, page, ids = [] } = this
    const action = matchName(this.action, ['list', 'retry', 'dismiss'])
    if (action === 'list' && ids.length === 0) {
      const state = dismissed ? 'dismissed' : 'failed'
      const found = await operator.deliveries.list({ tenant, state, page, perPage: 100 })
      return this.json ? this.printJson(found) : this.#printPage(found)
    }
    if (action === 'list') throw new InvalidInputException('Ids go with "retry" or "dismiss"')
    if (action !== 'retry' && action !== 'dismiss')
      throw new InvalidInputException(`Give "list", "retry" or "dismiss", not ${show(this.action)}`)
    if (tenant !== undefined || page !== undefined || dismissed)
      throw new InvalidInputException(
        `"${action}" takes ids, and no --tenant, --page or --dismissed`
      )

    const { applied, ignored } = await operator.deliveries.resolve(action, { ids })
    if (ignored.length > 0) this.exitCode = 1
    const run = action === 'retry' && applied.length > 0 ? await admin.service.deliver() : undefined
    if (this.json) return this.printJson({ applied, ignored, ...run })
    for (const id of ignored) this.logger.error(escapeControls(`${show(id)} is not set aside`))
    if (run) {
      const outcome = `${run.sent} sent, ${run.retrying} to try again, ${run.setAside} set aside`
      this.logger.success(`Retried ${applied.length}. Of all that was due: ${outcome}`)
    } else if (applied.length > 0) this.logger.success(`Dismissed ${applied.length}`)
  }

  #printPage({ data, meta }: SetAsidePage): void {
    if (meta.total === 0)
      return this.logger.log(this.dismissed ? 'Nothing was dismissed' : 'Nothing is set aside')
    for (const one of data) {
      const lines = [
        `${one.id}  ${one.cause}, at ${moment(one.failedAt)}`,
        `  ${one.tenantId} to ${one.destination}${one.customer ? ` as ${one.customer}` : ''}`,
        `  ${one.quota}: usage ${count(one.usage)}, overage ${count(one.overage)}, dated ${moment(one.timestamp)}`,
        `  Period: ${moment(one.periodStart)} to ${moment(one.periodEnd)}`,
        `  ${one.reason}`,
      ]
      if (one.actor) lines.push(`  ${this.dismissed ? 'Dismissed' : 'Retried'} by ${one.actor}`)
      this.logger.log(`${lines.map(escapeControls).join('\n')}\n`)
    }
    const pages = Math.ceil(meta.total / meta.perPage)
    this.logger.log(`${count(meta.total)} in all. Page ${meta.page} of ${pages}`)
  }
}
