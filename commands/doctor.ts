import type { Admin, AdminParts } from '../src/admin/admin.js'
import { describeSetAside } from '../src/admin/delivery_operator.js'
import { inspect } from '../src/admin/health.js'
import type { Operator } from '../src/admin/operator.js'
import { mentions } from '../src/http/route_quotas.js'
import { STORE_CHANGED } from '../src/moving/store_change.js'
import { Runtime } from '../src/service/runtime.js'
import { findMistake } from '../src/service/store_check.js'
import { QuotaCommand, escapeControls } from './quota_command.js'

export default class Doctor extends QuotaCommand {
  static commandName = 'quotas:doctor'
  static description = 'Check the quota config, the routes, the store and the migrations'

  protected async perform(_: Operator, admin: Admin): Promise<void> {
    const { parts } = admin
    this.#checkConfig(parts)
    await this.#checkRoutes(parts.plans)
    await this.#checkServers(parts)
  }

  /** An invalid config fails at boot, so only warnings are left to give here. */
  #checkConfig({
    plans,
    settings,
    client,
  }: Pick<AdminParts, 'plans' | 'settings' | 'client'>): void {
    this.logger.success(`Config: ${plans.plans.size} plans, ${plans.quotas.size} quotas`)
    if (!settings.findTenant) {
      this.logger.warning('Config: admin routes and most commands need "tenants.find"')
    }
    if (client.store.dependency === 'memory') {
      this.logger.warning('Config: the memory store counts per process, and loses usage on exit')
    }
  }

  async #checkRoutes(plans: AdminParts['plans']): Promise<void> {
    const router = await this.app.container.make('router')
    router.commit()
    const problems = new Set<string>()
    for (const route of Object.values(router.toJSON()).flat()) {
      const look = (find: () => unknown): void => {
        try {
          find()
        } catch (error) {
          problems.add(`${route.methods[0]} ${route.pattern}: ${(error as Error).message}`)
        }
      }
      for (const middleware of route.middleware.all()) {
        const { quotas = [], features = [], skips = [] } = mentions.get(middleware) ?? {}
        for (const name of quotas.concat(skips === 'all' ? [] : skips))
          look(() => plans.quota(name))
        for (const name of features) look(() => plans.hasFeature(plans.defaultPlan, name))
      }
    }
    this.#report('Routes', [...problems], 'every quota and feature that they name exists')
  }

  async #checkServers(parts: AdminParts): Promise<void> {
    const mistake = await findMistake((await this.app.container.make(Runtime)).current)
    // The other checks would use the store, which has to stay as it is for the move.
    if (mistake?.code === STORE_CHANGED) return this.#report('Store', [mistake.message], '')
    const { health, causes } = await inspect(parts)
    const { name, state, problems } = health.store
    const failure = (mistake ?? causes.store)?.message ?? `${name} is not answering`
    const isUp = state === 'up' && !mistake
    if (isUp) problems.push(...(await parts.upgrade.diagnose()))
    this.#report('Store', isUp ? problems : [failure], `${name} answers`)
    const caveats = isUp ? await parts.client.store.caveats?.() : []
    for (const caveat of caveats ?? []) this.logger.warning(escapeControls(`Store: ${caveat}`))

    if (health.ledger.state === 'off') return this.logger.info('Ledger: off')
    const cause = causes.ledger && (causes.ledger.message || 'the database is not answering')
    this.#report('Ledger', cause ? [cause] : [], 'its tables are there')

    if (!health.deliveries) return
    const { setAside, retrying } = health.deliveries
    this.#report('Delivery', setAside ? [describeSetAside(setAside)] : [], 'nothing is set aside')
    if (retrying) this.logger.warning(`Delivery: changes that wait to be tried again: ${retrying}`)
  }

  #report(area: string, problems: string[], otherwise: string): void {
    for (const problem of problems) this.logger.error(escapeControls(`${area}: ${problem}`))
    if (problems.length > 0) this.exitCode = 1
    else this.logger.success(`${area}: ${otherwise}`)
  }
}
