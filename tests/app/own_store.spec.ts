import { test } from '@japa/runner'
import { MemoryStore, type Batch } from 'adonisjs-tenant-quotas/stores'
import { HOST, eventually, freePort } from '../helpers/servers.js'
import { bootAdmin, withLedger } from './admin_app.js'

const acme = { id: 'acme' }

/** A store with private fields, whose results a test can change. */
class OwnStore {
  dependency = 'mine'
  batchSize = 4
  producers = 1
  #memory = new MemoryStore()

  constructor(readonly hooks: { change?: (result: any) => unknown } = {}) {}

  get journal() {
    return this.#memory.journal
  }

  async apply(batch: Batch) {
    const result = await this.#memory.apply(batch)
    return this.hooks.change ? this.hooks.change(result) : result
  }

  cancel(batch: Batch) {
    return this.#memory.cancel(batch)
  }

  close() {
    return this.#memory.close()
  }
}

const throwing = (error: unknown) => () => {
  throw error
}

const boot = (store: object) => bootAdmin({ multitenancy: { store, resilience: { timeout: 200 } } })

test.group("An app's own store", () => {
  test('a bug is a 500 that names the store', async ({ assert }) => {
    const store = new OwnStore()
    const { quotas, url } = await boot(store)
    for (const change of [
      (result: any) => result.missing.field,
      ...[new ReferenceError(), new RangeError(), new SyntaxError(), 'text', null].map(throwing),
      () => undefined,
      (result: any) => ({ ...result, now: undefined }),
      (result: any) => ({ ...result, outcomes: [] }),
      (result: any) => ({ ...result, outcomes: [{ ...result.outcomes[0], verdict: 'ok' }] }),
      (result: any) => ({ ...result, outcomes: [{ ...result.outcomes[0], readings: [] }] }),
    ]) {
      store.hooks.change = change
      await assert.rejects(() => quotas.consume(acme, 'daily'), /store "mine" has a bug: apply/)
      assert.equal((await fetch(`${url}/work`, { headers: { 'x-team': 'acme' } })).status, 500)
    }
  })

  test('so is one in {$self}')
    .with(['applyNow', 'format1'])
    .run(async ({ assert }, method) => {
      const { quotas } = await boot(
        Object.assign(new OwnStore(), { [method]: throwing(new TypeError('Broken')) })
      )
      await assert.rejects(
        () => quotas.consume(acme, 'daily'),
        `The quota store "mine" has a bug: ${method} threw TypeError: Broken`
      )
    })

  test('a network error is an outage', async ({ assert }) => {
    const store = new OwnStore()
    const { quotas } = await boot(store)
    const nowhere = `http://${HOST}:${await freePort()}`
    let used = 0
    for (const change of [() => fetch(nowhere), throwing(new Error('socket hang up'))]) {
      store.hooks.change = change
      assert.isTrue((await quotas.attempt(acme, { daily: 1 })).degraded)
      store.hooks.change = undefined
      assert.equal(await eventually(() => quotas.getUsage(acme, 'daily')), ++used)
    }
  })

  for (const [name, create] of Object.entries({
    frozen: () => Object.freeze(new OwnStore()),
    synchronous: () => new MemoryStore(),
  })) {
    test(`a ${name} store keeps its optional members`, async ({ assert }) => {
      const { multitenancy, ...options } = await withLedger()
      const store = create()
      const { quotas } = await bootAdmin({ ...options, multitenancy: { ...multitenancy, store } })
      assert.equal(await quotas.consume(acme, 'daily', 3), 3)
      const range = { from: '2020-01-01', to: '2100-01-01', step: 'month' } as const
      await eventually(async () => (await quotas.history(acme, 'daily', range))[0]?.amount === 3)
    })
  }
})
