import { flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import type { Operator } from '../src/admin/operator.js'
import { planTable } from '../src/admin/plan_table.js'
import { QuotaCommand } from './quota_command.js'

export default class Plans extends QuotaCommand {
  static commandName = 'quotas:plans'
  static description = "Compare the plans' limits and features"

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(_: Operator, admin: Admin): Promise<void> {
    const all = planTable(admin.parts)
    if (this.json) return this.printJson(all)

    const { plans, quotas, defaultPlan } = all
    const names = plans.map(({ name }) => (name === defaultPlan ? `${name} (default)` : name))
    const table = this.ui.table().head(['Quota', 'Counts', ...names])
    for (const quota of quotas) {
      const limits = plans.map((plan) => plan.limits[quota.name].text)
      table.row([quota.name, quota.counts, ...limits])
    }
    for (const feature of new Set(plans.flatMap(({ features }) => features))) {
      const included = plans.map(({ features }) => (features.includes(feature) ? 'yes' : 'no'))
      table.row([feature, 'feature', ...included])
    }
    table.render()
  }
}
