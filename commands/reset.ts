import { args, flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import { resetEffect } from '../src/admin/invoice_effect.js'
import { quotaNamed } from '../src/admin/lookups.js'
import type { Operator } from '../src/admin/operator.js'
import { describe } from '../src/admin/plan_table.js'
import { validate } from '../src/admin/validators.js'
import { InvalidInputException } from '../src/core/exceptions.js'
import { QuotaCommand, escapeControls } from './quota_command.js'

export default class Reset extends QuotaCommand {
  static commandName = 'quotas:reset'
  static description = "Zero a tenant's usage, or unblock one user, key or address"

  @args.string({ description: "The tenant's id", required: false })
  declare tenant: string | undefined

  @args.string({ description: "The quota's name. Left out, all are reset", required: false })
  declare quota: string | undefined

  @flags.string({ description: 'Reset one subject alone, such as user=42 or ip=203.0.113.9' })
  declare subject: string | undefined

  @flags.boolean({ description: 'Do not ask for confirmation' })
  declare force: boolean

  protected async perform(operator: Operator, { parts }: Admin): Promise<void> {
    const { tenant, quota, subject } = this
    if (subject !== undefined) {
      const fields = { ...this.subjectFields(subject), tenant, quota }
      await operator.subjects.lookUp(fields)
      await this.#confirm(subject)
      const report = await operator.subjects.unblock(fields)
      this.printSubject(report)
      if (!report.counted) return
    } else if (tenant !== undefined) {
      const { statuses } = await operator.snapshot(tenant)
      validate.reset({ quota })
      const name = quota && quotaNamed(parts.plans, quota).name
      for (const status of statuses.filter((one) => !name || one.quota === name)) {
        const effect = resetEffect(describe(parts.plans.quota(status.quota)), status)
        if (effect) this.logger.warning(escapeControls(effect))
      }
      await this.#confirm(`tenant ${tenant}`)
      this.printUsage((await operator.reset(tenant, { quota })).statuses)
    } else {
      throw new InvalidInputException('Give a tenant or --subject')
    }
    this.logger.success('Usage is reset')
  }

  async #confirm(whose: string): Promise<void> {
    if (this.force) return
    if (await this.confirms(`Reset ${this.quota ?? 'every quota'} of ${whose}?`)) return
    throw new InvalidInputException('Nothing was reset. Confirm in a terminal, or pass --force')
  }
}
