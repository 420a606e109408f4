import { args, flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import { QuotaCommand, escapeControls } from './quota_command.js'

export default class Grant extends QuotaCommand {
  static commandName = 'quotas:grant'
  static description = 'Give a tenant credits on top of its plan'

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @args.string({ description: "The quota's name" })
  declare quota: string

  @args.string({ description: 'How many credits' })
  declare amount: string

  @flags.string({ description: "The grant's id. One id grants once, so a rerun is safe" })
  declare id: string | undefined

  @flags.string({ description: 'When the credits lapse, such as 2027-01-31 (UTC)' })
  declare expiresAt: string | undefined

  @flags.boolean({ description: "Pay off the running period's overage first" })
  declare coversOverage: boolean | undefined

  protected async perform(operator: Operator): Promise<void> {
    const { quota, amount, id, expiresAt, coversOverage } = this
    const { data, meta } = await operator.grant(this.tenant, {
      quota,
      amount,
      id,
      expiresAt,
      coversOverage,
    })
    if (meta.applied) this.logger.success(escapeControls(`Granted, with the id ${meta.id}`))
    else this.logger.info(escapeControls(`Nothing was added: the id ${meta.id} was granted before`))
    this.printUsage(data.statuses)
  }
}
