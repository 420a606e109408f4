import { args, flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import { InvalidInputException } from '../src/core/exceptions.js'
import { OverrideCommand } from './override_command.js'

export default class SetOverride extends OverrideCommand {
  static commandName = 'quotas:override'
  static description = "Give a tenant, or one of its users or keys, a limit in place of the plan's"

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @args.string({ description: "The quota's name" })
  declare quota: string

  @args.string({ description: 'The limit, or "unlimited". For a bucket, its rate' })
  declare limit: string

  @flags.string({ description: 'For one subject alone, such as user=42' })
  declare subject: string | undefined

  @flags.string({ description: 'When it ends, such as 2027-01-31 (UTC)' })
  declare until: string | undefined

  @flags.string({ description: 'Why, for the list of changes' })
  declare reason: string | undefined

  @flags.string({ description: "A fraction such as 0.2. Left out, the plan's stays" })
  declare grace: string | undefined

  @flags.string({ description: "A bucket's size" })
  declare burst: string | undefined

  protected async perform(operator: Operator): Promise<void> {
    const { tenant, quota, subject, until, reason } = this
    const whose = subject === undefined ? {} : this.subjectFields(subject)
    const fields = { quota, limit: this.#wholeLimit(), until, reason, ...whose }
    const overrides = await operator.overrides.set(tenant, fields)
    this.logger.success('The override is set')
    this.printOverrides(overrides)
  }

  #wholeLimit(): unknown {
    const { limit, grace, burst } = this
    if (grace === undefined) return burst === undefined ? limit : { rate: limit, burst }
    if (burst !== undefined) throw new InvalidInputException('Give --grace or --burst, not both')
    return { limit, grace: /^\d*\.?\d+$/.test(grace.trim()) ? Number(grace) : grace }
  }
}
