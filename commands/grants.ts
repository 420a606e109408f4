import { args, flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import { QuotaCommand, count, escapeControls, moment } from './quota_command.js'

export default class Grants extends QuotaCommand {
  static commandName = 'quotas:grants'
  static description = "List a tenant's open grants, in the order of spending"

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @args.string({ description: "The quota's name. Left out, all are listed", required: false })
  declare quota: string | undefined

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(operator: Operator): Promise<void> {
    const grants = await operator.grants(this.tenant, { quota: this.quota })
    if (this.json) return this.printJson(grants)
    if (grants.length === 0) return this.logger.log('The tenant has no open grants')
    const table = this.ui.table().head(['Quota', 'Id', 'Amount', 'Remaining', 'Expires'])
    for (const { quota, id, amount, remaining, expiresAt } of grants) {
      const expires = expiresAt ? moment(expiresAt) : 'never'
      table.row([quota, id, count(amount), count(remaining), expires].map(escapeControls))
    }
    table.render()
  }
}
