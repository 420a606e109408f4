import { flags } from '@adonisjs/core/ace'
import { stores } from '../src/config/stores.js'
import { QuotaError } from '../src/core/errors.js'
import { InvalidInputException } from '../src/core/exceptions.js'
import { STATEMENT_TIMEOUT } from '../src/ledger/ledger.js'
import type { MoveStep, Target } from '../src/moving/move.js'
import type { BuiltInStore } from '../src/moving/types.js'
import { compose, type Components, type Environment } from '../src/service/compose.js'
import { Runtime } from '../src/service/runtime.js'
import { QuotaCommand, count } from './quota_command.js'

const REPORT_EVERY = 2000

export default class Move extends QuotaCommand {
  static commandName = 'quotas:move'
  static description = 'Copy usage and credits from the old store into the configured one'

  @flags.string({ description: 'The old store: database or redis' })
  declare from: string | undefined

  @flags.string({ description: "The old store's connection, if it is not the default one" })
  declare connection: string | undefined

  @flags.string({ description: "The old Redis store's prefix, if it is not quotas" })
  declare prefix: string | undefined

  @flags.boolean({ description: 'Delete what the configured store has of its own' })
  declare replace: boolean

  @flags.boolean({ description: 'Copy nothing, and go on with the configured store' })
  declare afresh: boolean

  #reported = { step: '', at: 0 }

  protected async perform(): Promise<void> {
    this.#checkFlags()
    const service = (await this.app.container.make(Runtime)).real
    const { store, ledger } = service.environment
    const target = { store, service, ledger: ledger?.database, now: () => service.clock.now() }
    try {
      await (this.afresh ? this.#startAfresh(target) : this.#move(target, service))
    } catch (cause) {
      if (cause instanceof QuotaError) throw cause
      throw new QuotaError('E_QUOTA_MOVE_FAILED', 'The move stopped, and can be run again', 500, {
        cause,
      })
    }
  }

  #checkFlags(): void {
    const { from, connection, prefix, replace, afresh } = this
    if (afresh && (replace || (from ?? connection ?? prefix) !== undefined))
      throw new InvalidInputException('--afresh copies nothing, so it takes no other flag')
    if (!afresh && from !== 'database' && from !== 'redis')
      throw new InvalidInputException('Name the old store: --from=database or --from=redis')
    if (from === 'database' && prefix !== undefined)
      throw new InvalidInputException('Only a Redis store has a --prefix')
  }

  async #startAfresh(target: Target): Promise<void> {
    const { startAfresh } = await import('../src/moving/move.js')
    const hasChanged = await startAfresh(target)
    const name = `the ${target.store.dependency} store`
    this.logger.success(hasChanged ? `The app can start on ${name}` : `The app already has ${name}`)
  }

  async #move(target: Target, { environment, settings }: Components): Promise<void> {
    const { move } = await import('../src/moving/move.js')
    const { connection, prefix, replace } = this
    const provider =
      this.from === 'redis' ? stores.redis({ connection, prefix }) : stores.database({ connection })
    const factory = await provider.resolver(this.app)
    // Nobody waits for a move, so it is more patient than a request.
    const timeout = Math.max(settings.timeout, STATEMENT_TIMEOUT)
    const create = async (): Promise<BuiltInStore> =>
      (await factory.create({ timeout, now: target.now })) as BuiltInStore
    const openService = async (): Promise<Components> =>
      compose({
        ...environment,
        settings: { ...settings, timeout, delivery: undefined },
        store: await create(),
        ledger: this.#copyLedger(environment),
      })

    const store = await create()
    const onProgress = (step: MoveStep, keys: number): void => this.#report(step, keys)
    const totals = await move({ store, openService }, target, { replace, onProgress }).finally(() =>
      store.close()
    )
    if (!totals) return this.logger.success('The data has already been moved. Nothing was changed')
    this.logger.success(
      `Moved ${count(totals.keys)} keys. Both stores have ${count(totals.usage)} units of usage, ` +
        `${count(totals.credits)} credits and ${count(totals.held)} held units`
    )
  }

  /** A service closes its ledger's pool, and the app's is still needed. */
  #copyLedger({ ledger }: Environment): Environment['ledger'] {
    return ledger && { ...ledger, database: ledger.database.withOwnPool() }
  }

  #report(step: MoveStep, keys: number): void {
    const at = performance.now()
    if (step === this.#reported.step && at - this.#reported.at < REPORT_EVERY) return
    this.#reported = { step, at }
    const text = {
      'draining': "Charging the old store's saved usage, and flushing its journal",
      'copying': `Copied ${count(keys)} keys`,
      'checking': `Checked ${count(keys)} keys`,
      'backing up': 'Backing the keys up in the ledger',
    }
    this.logger.info(text[step])
  }
}
