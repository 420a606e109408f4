import { flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import type { Operator } from '../src/admin/operator.js'
import type { Meter } from '../src/admin/replies.js'
import { Reports } from '../src/admin/reports.js'
import { isRefusing } from '../src/admin/share.js'
import { QuotaCommand, count, escapeControls, moment } from './quota_command.js'

function outlook(meter: Meter | null): string {
  if (!meter) return 'unknown'
  if (!isRefusing(meter)) return 'has room now'
  return meter.freesAt ? moment(meter.freesAt) : 'not by waiting'
}

export default class Refusals extends QuotaCommand {
  static commandName = 'quotas:refusals'
  static description = 'List who was refused in the last 24 hours, those still refused first'

  @flags.string({ description: 'Only this quota' })
  declare quota: string | undefined

  @flags.string({ description: 'Which page to show' })
  declare page: string | undefined

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(_: Operator, admin: Admin): Promise<void> {
    const { data, meta } = await new Reports(admin).refusals({ quota: this.quota, page: this.page })
    if (this.json) return this.printJson({ data, meta })

    const table = this.ui.table().head(['Tenant', 'Quota', 'Subject', 'Since', 'Calls', 'Frees'])
    for (const { tenant, quota, subject, since, count: calls, meter } of data) {
      const names = [tenant?.id ?? '', quota, subject ?? ''].map(escapeControls)
      table.row([...names, moment(since), count(calls), outlook(meter)])
    }
    if (data.length > 0) table.render()
    const pages = Math.ceil(meta.total / meta.perPage) || 1
    this.logger.log(
      `${meta.stillRefused} still refused, of ${meta.total} listed. Page ${meta.page} of ${pages}`
    )
    if (meta.isFull) this.logger.log('The list is full, so others may be missing')
    if (meta.startedAt) this.logger.log(`Nothing is known from before ${moment(meta.startedAt)}`)
  }
}
