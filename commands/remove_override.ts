import { args, flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import { OverrideCommand } from './override_command.js'

export default class RemoveOverride extends OverrideCommand {
  static commandName = 'quotas:remove-override'
  static description = "End an override, so that the tenant's usual limit holds again"

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @args.string({ description: "The quota's name" })
  declare quota: string

  @flags.string({ description: "End one subject's, such as user=42" })
  declare subject: string | undefined

  protected async perform(operator: Operator): Promise<void> {
    const { tenant, quota, subject } = this
    const whose = subject === undefined ? {} : this.subjectFields(subject)
    const { data, meta } = await operator.overrides.remove(tenant, { quota, ...whose })
    if (meta.applied) this.logger.success('The override has ended')
    else this.logger.info('Nothing was changed: there is no such override')
    this.printOverrides(data)
  }
}
