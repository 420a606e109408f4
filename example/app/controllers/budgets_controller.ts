import type { HttpContext } from '@adonisjs/core/http'
import vine from '@vinejs/vine'
import quotas from 'adonisjs-tenant-quotas/services/main'
import ApiKey from '../models/api_key.js'

const validator = vine.create({ tokens: vine.number().withoutDecimals().min(0).nullable() })

export default class BudgetsController {
  /** Caps one key's tokens for each month. `null` lifts the cap. */
  async update({ request, params }: HttpContext): Promise<unknown> {
    const workspace = (await request.tenant())!
    const { name } = await ApiKey.findByOrFail({ workspaceId: workspace.id, name: params.name })
    const { tokens } = await request.validateUsing(validator)
    const options = { subjects: { apiKey: name }, actor: workspace.id }
    if (tokens === null) await quotas.removeOverride(workspace, 'keyTokens', options)
    else await quotas.override(workspace, 'keyTokens', tokens, options)
    return { name, tokens }
  }
}
