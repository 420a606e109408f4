import { args, flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import type { Operator } from '../src/admin/operator.js'
import { searchTenants } from '../src/admin/search.js'
import { QuotaCommand, escapeControls } from './quota_command.js'

export default class Tenants extends QuotaCommand {
  static commandName = 'quotas:tenants'
  static description = 'Find tenants by name or part of an id'

  @args.string({ description: 'What to look for' })
  declare text: string

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(_: Operator, { parts: { settings } }: Admin): Promise<void> {
    const result = await searchTenants(settings, { text: this.text })
    if (this.json) return this.printJson(result)
    if (result.data.length === 0) {
      const fix = 'No tenant has this id. To search by name, add "tenants.search" to the config'
      return this.logger.log(settings.searchTenants ? 'No tenant matches' : fix)
    }
    const table = this.ui.table().head(['Id', 'Name'])
    for (const { id, name } of result.data) table.row([id, name ?? ''].map(escapeControls))
    table.render()
    if (result.meta.hasMore) this.logger.log('There are more. Give more of the name')
  }
}
