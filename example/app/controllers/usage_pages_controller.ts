import string from '@adonisjs/core/helpers/string'
import type { HttpContext } from '@adonisjs/core/http'
import quotas from 'adonisjs-tenant-quotas/services/main'

const YEAR = 365 * 86_400_000

/** A dimension's value is users' text. */
function row(tag: 'th' | 'td', cells: unknown[]): string {
  return `<tr>${cells.map((cell) => `<${tag}>${string.escapeHTML(String(cell))}</${tag}>`).join('')}</tr>`
}

export default class UsagePagesController {
  async show({ request }: HttpContext): Promise<string> {
    const points = await quotas.history((await request.tenant())!, 'tokens', {
      from: new Date(Date.now() - YEAR),
      to: new Date(),
      step: 'month',
      groupBy: ['model'],
    })
    const rows = points.map(({ start, dimensions, amount }) =>
      row('td', [start.toISOString().slice(0, 7), dimensions!.model, amount.toLocaleString('en')])
    )
    const table = [row('th', ['Month', 'Model', 'Tokens']), ...rows].join('\n')
    return `<!doctype html><title>Tokens by model</title><table>\n${table}\n</table>`
  }
}
