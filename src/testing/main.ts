import { BATCHES } from './contract/batches.js'
import { COUNTING } from './contract/counting.js'
import { play, type CreateStore } from './contract/scene.js'
import { SETTLING } from './contract/settling.js'
import { TIME } from './contract/time.js'

export type { QuotaFake } from '../service/quota_fake.js'

/**
 * Declares the tests that every store has to pass, with the `test` function of Japa, Vitest or
 * `node:test`. Each makes a store and closes it. They may share one server and its data.
 *
 * @example
 * storeContract(test, (now) => new MyStore(now))
 */
export function storeContract(
  test: (name: string, run: () => Promise<void>) => unknown,
  createStore: CreateStore
): void {
  for (const one of [...BATCHES, ...COUNTING, ...SETTLING, ...TIME]) {
    test(one.name, () => play(one, createStore))
  }
}
