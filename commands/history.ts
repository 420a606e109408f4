import { args, flags } from '@adonisjs/core/ace'
import type { Operator } from '../src/admin/operator.js'
import { show } from '../src/core/errors.js'
import { InvalidInputException } from '../src/core/exceptions.js'
import type { HistoryPoint } from '../src/core/types.js'
import { QuotaCommand, count, escapeControls, moment } from './quota_command.js'

function parseWhere(conditions: string[]): Record<string, string> {
  const values = new Map<string, string>()
  for (const condition of conditions) {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(condition) ?? []
    if (!name) throw new InvalidInputException('Write --where as name=value, such as model=large')
    if (values.has(name)) throw new InvalidInputException(`--where has ${show(name)} twice`)
    values.set(name, value)
  }
  return Object.fromEntries(values)
}

/** A user's text is quoted, so that it cannot pass for `null` or `(other)`. */
function valueCells({ dimensions = {}, other }: HistoryPoint): string[] {
  return Object.values(dimensions).map((value) =>
    other ? value! : escapeControls(JSON.stringify(value))
  )
}

export default class History extends QuotaCommand {
  static commandName = 'quotas:history'
  static description = "Show a tenant's usage over time, from the ledger"

  @args.string({ description: "The tenant's id" })
  declare tenant: string

  @args.string({ description: "The quota's name" })
  declare quota: string

  @flags.string({ description: 'hour, day (the default) or month' })
  declare step: string | undefined

  @flags.string({ description: 'Left out: 48 hours, 30 days or 365 days before the end' })
  declare from: string | undefined

  @flags.string({ description: 'The end, which is exclusive. Left out: now' })
  declare to: string | undefined

  @flags.string({ description: 'Dimensions to break it down by, such as model,apiKey' })
  declare groupBy: string | undefined

  @flags.array({ description: 'Only usage with this value, such as model=large. Can be repeated' })
  declare where: string[] | undefined

  @flags.boolean({ description: 'Print JSON' })
  declare json: boolean

  protected async perform(operator: Operator): Promise<void> {
    const { quota, step, from, to, groupBy } = this
    const where = this.where && parseWhere(this.where)
    const points = await operator.history(this.tenant, { quota, step, from, to, groupBy, where })
    if (this.json) return this.printJson(points)
    if (points.length === 0) return this.logger.log('No usage in that time')

    const table = this.ui.table().head(['From', ...Object.keys(points[0].dimensions ?? {}), 'Used'])
    for (const point of points) {
      const used = { content: count(point.amount), hAlign: 'right' as const }
      table.row([moment(point.start), ...valueCells(point), used])
    }
    table.render()
  }
}
