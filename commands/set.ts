import { args, flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import { setEffect } from '../src/admin/invoice_effect.js'
import { quotaNamed } from '../src/admin/lookups.js'
import type { Operator } from '../src/admin/operator.js'
import { describe } from '../src/admin/plan_table.js'
import { wholeNumber } from '../src/core/parsers/number.js'
import { QuotaCommand, escapeControls } from './quota_command.js'

export default class SetUsage extends QuotaCommand {
  static commandName = 'quotas:set'
  static description = "Set a tenant's usage of a quota"

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @args.string({ description: "The quota's name" })
  declare quota: string

  @args.string({ description: 'The new usage' })
  declare value: string

  @flags.string({ description: 'Sets nothing unless this is the present usage' })
  declare expected: string | undefined

  @flags.string({ description: 'The dimensions of an increase, such as {"model":"large"}' })
  declare dimensions: string | undefined

  protected async perform(operator: Operator, admin: Admin): Promise<void> {
    const { tenant, quota, value, expected, dimensions } = this
    const before = await operator.snapshot(tenant)
    const { statuses } = await operator.set(tenant, { quota, value, expected, dimensions })
    this.logger.success('Usage is set')
    const terms = describe(quotaNamed(admin.parts.plans, quota))
    const status = before.statuses.find((one) => one.quota === terms.name)
    const effect = status && setEffect(terms, status, wholeNumber(value)!)
    if (effect) this.logger.log(escapeControls(effect))
    this.printUsage(statuses)
  }
}
