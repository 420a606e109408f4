import { userInfo } from 'node:os'
import { BaseCommand } from '@adonisjs/core/ace'
import type { CommandOptions } from '@adonisjs/core/types/ace'
import { Admin } from '../src/admin/admin.js'
import { describeMatches } from '../src/admin/near_matches.js'
import { Operator } from '../src/admin/operator.js'
import { describeOutage } from '../src/admin/reach.js'
import type { SubjectReport } from '../src/admin/replies.js'
import { usedShare } from '../src/admin/share.js'
import { QuotaError, show } from '../src/core/errors.js'
import { escapeControls } from '../src/core/escapes.js'
import { DependencyUnavailableException, InvalidInputException } from '../src/core/exceptions.js'
import type { QuotaStatus } from '../src/core/types.js'

const BAR_WIDTH = 20

export { escapeControls }

export function count(value: number): string {
  return value === Infinity ? 'unlimited' : value.toLocaleString('en-US')
}

export function moment(date: Date): string {
  return date.toISOString().replace(/T(.*)\.\d+Z/, ' $1 UTC')
}

export function actor(): string {
  try {
    return `${userInfo().username} (ace)`
  } catch {
    // A container may run under an id that has no name.
    return 'ace'
  }
}

/** Runs `perform` in the started app. An error of this package ends as one line and exit code 1. */
export abstract class QuotaCommand extends BaseCommand {
  static options: CommandOptions = { startApp: true }

  protected abstract perform(operator: Operator, admin: Admin): Promise<void>

  async run(): Promise<void> {
    try {
      const extra = this.parsed._.map(String)
      if (extra.length > 0) throw new InvalidInputException(`Too many arguments: ${extra}`)
      const admin = await this.app.container.make(Admin)
      await this.perform(new Operator(admin, actor()), admin)
    } catch (error) {
      const isFileError = error instanceof Error && 'syscall' in error
      if (!(error instanceof QuotaError) && !isFileError) throw error
      const what =
        error instanceof DependencyUnavailableException
          ? await describeOutage((await this.app.container.make(Admin)).parts, error)
          : error.message
      const why = error.cause instanceof Error ? `: ${error.cause.message}` : ''
      this.logger.error(escapeControls(what + why))
      this.exitCode = 1
    }
  }

  /** False if there is no terminal to ask in. */
  protected async confirms(text: string): Promise<boolean> {
    const question = escapeControls(text)
    const canAsk = process.stdin.isTTY || this.prompt.traps.prompts.has(question)
    return canAsk && (await this.prompt.confirm(question))
  }

  /** The fields of a subject, from `--subject=user=42`. */
  protected subjectFields(flag: string): { per: string; subject: string } {
    const [, per, subject] = /^([^=]+)=(.+)$/s.exec(flag) ?? []
    if (per) return { per, subject }
    throw new InvalidInputException('Write --subject as kind=id, such as user=42 or ip=203.0.113.9')
  }

  protected printJson(value: unknown): void {
    this.logger.log(JSON.stringify(value, null, 2).split('\n').map(escapeControls).join('\n'))
  }

  protected printSubject({ per, subject, meters, counted, matches }: SubjectReport): void {
    this.printUsage(meters)
    if (!counted)
      this.logger.warning(escapeControls(`Nothing is counted under ${per} ${show(subject)}`))
    if (matches.length > 0) this.logger.log(escapeControls(describeMatches(matches)))
  }

  protected printUsage(statuses: QuotaStatus[]): void {
    const table = this.ui.table().head(['Quota', 'Usage', 'Used', 'Limit', 'Remaining', 'Notes'])
    for (const status of statuses) {
      const { quota, used, limit, remaining, held, credits, overage } = status
      const notes = [
        status.blockedUntil && `blocked until ${moment(status.blockedUntil)}`,
        held && `${count(held)} held`,
        credits && `${count(credits)} credits`,
        overage && `${count(overage)} over`,
        status.resetAt && `next falls ${moment(status.resetAt)}`,
      ]
      table.row([
        escapeControls(quota),
        this.#bar(usedShare(status)),
        ...[used, limit, remaining].map((n) => ({ content: count(n), hAlign: 'right' as const })),
        notes.filter(Boolean).join('\n'),
      ])
    }
    table.render()
  }

  #bar(share: number): string {
    const filled = Math.floor(Math.min(share, 1) * BAR_WIDTH)
    const color = share >= 1 ? 'red' : share >= 0.8 ? 'yellow' : 'green'
    const bar = this.colors[color]('█'.repeat(filled)) + '░'.repeat(BAR_WIDTH - filled)
    return `${bar} ${Math.floor(share * 100)}%`
  }
}
