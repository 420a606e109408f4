import { BaseCheck, Result } from '@adonisjs/core/health'
import app from '@adonisjs/core/services/app'
import type { HealthCheckResult } from '@adonisjs/core/types/health'
import { Admin } from './admin.js'
import { describeSetAside } from './delivery_operator.js'
import { inspect } from './health.js'

/**
 * Reports on the quota store and the ledger. An outage is only a warning while any quota fails
 * open: a failed readiness check would take down an app that can still serve. A refusal is an
 * error, because it lasts until someone acts.
 *
 * @example
 * new HealthChecks().register([new QuotaHealthCheck()])
 */
export class QuotaHealthCheck extends BaseCheck {
  name = 'Quota store check'

  async run(): Promise<HealthCheckResult> {
    const { parts } = await app.container.make(Admin)
    const { health } = await inspect(parts)
    const { store, ledger, deliveries } = health
    const serves = [...parts.plans.quotas.values()].some(({ policy }) => policy === 'fail-open')

    let result = Result.ok('Quotas are being counted')
    if (store.state === 'faulty') {
      result = Result.failed('The quota store is not set up: run "node ace quotas:doctor"')
    } else if (store.state === 'refused') {
      result = Result.failed('The quota store refuses this app: run "node ace quotas:doctor"')
    } else if (store.partly) {
      result = Result.warning(
        'Part of the quota store is unreachable. Its tenants follow the outage policy'
      )
    } else if (store.state === 'down') {
      result = serves
        ? Result.warning(
            'The quota store is unreachable. Each process is counting by itself for quotas that fail open'
          )
        : Result.failed('The quota store is unreachable, and every quota fails closed')
    } else if (ledger.state !== 'up' && ledger.state !== 'off') {
      result = Result.warning('The quota ledger cannot be written. Usage waits in the store')
    } else if (deliveries?.setAside) {
      result = Result.warning(describeSetAside(deliveries.setAside))
    } else if (store.problems.length > 0) {
      result = Result.warning(store.problems.join('. '))
    }
    return result.setMetaData(health)
  }
}
