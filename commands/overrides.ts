import { args, flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import { OverrideCommand } from './override_command.js'

export default class ListOverrides extends OverrideCommand {
  static commandName = 'quotas:overrides'
  static description = "List a tenant's overrides"

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(operator: Operator): Promise<void> {
    const overrides = await operator.overrides.list(this.tenant)
    return this.json ? this.printJson(overrides) : this.printOverrides(overrides)
  }
}
