import { args, flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import type { Operator } from '../src/admin/operator.js'
import { Reports } from '../src/admin/reports.js'
import { show } from '../src/core/errors.js'
import { InvalidInputException } from '../src/core/exceptions.js'
import { QuotaCommand, count, escapeControls, moment } from './quota_command.js'

export default class Usage extends QuotaCommand {
  static commandName = 'quotas:usage'
  static description = "Show a tenant's usage, or that of one user, key or address"

  @args.string({ description: "The tenant's id", required: false })
  declare tenant: string | undefined

  @flags.string({ description: 'Show one subject, such as user=42 or ip=203.0.113.9' })
  declare subject: string | undefined

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(operator: Operator, admin: Admin): Promise<void> {
    if (this.subject !== undefined) {
      const fields = { ...this.subjectFields(this.subject), tenant: this.tenant }
      const report = await operator.subjects.lookUp(fields)
      return this.json ? this.printJson(report) : this.printSubject(report)
    }
    if (this.tenant === undefined) throw new InvalidInputException('Give a tenant or --subject')
    if (this.json) return this.printJson(await operator.snapshot(this.tenant))

    const { tenant, plan, meters, refused } = await new Reports(admin).tenant(this.tenant)
    this.logger.log(
      escapeControls(
        `Tenant ${tenant.id}${tenant.name ? ` (${tenant.name})` : ''}, on the ${plan} plan`
      )
    )
    this.printUsage(meters)
    for (const { quota, subject, since, count: calls, meter } of refused) {
      const frees = meter?.freesAt ? `, and frees at ${moment(meter.freesAt)}` : ''
      const whose = subject === null ? '' : ` of ${show(subject)}`
      const line = `${quota} has refused ${count(calls)} calls${whose} since ${moment(since)}${frees}`
      this.logger.log(escapeControls(line))
    }
  }
}
