import type { TransactionClientContract } from '@adonisjs/lucid/types/database'
import type { Send } from './session.js'

export type KnexTransaction = TransactionClientContract['knexClient']

type Ending = 'commit' | 'rollback'

const known = new WeakMap<object, TestTransaction>()

/**
 * Sends through the transaction's own client, which refuses a statement once the transaction is
 * over. That also leaves out the app's `postProcessResponse`.
 */
export function sendIn({ client }: KnexTransaction, connection: object): Send {
  return async (statement) =>
    client.processResponse(await client.query(connection, statement.toSQL()))
}

/**
 * The global transaction that Lucid wraps a test in. The store and the ledger work inside it, one
 * session at a time. They set no savepoint, since releasing it could release one of the app's.
 */
export class TestTransaction {
  readonly knex: KnexTransaction
  /** Awaited before it ends. */
  readonly beforeEnd = new Set<() => Promise<void>>()
  /** Transactions on other connections, which end as it does. */
  readonly followers: KnexTransaction[] = []

  #last: Promise<unknown> = Promise.resolve()

  private constructor(transaction: TransactionClientContract) {
    this.knex = transaction.knexClient
    // Lucid has hooks only for after the end, when unfinished work would be committed by itself.
    for (const ending of ['commit', 'rollback'] as const) {
      const end = transaction[ending].bind(transaction)
      transaction[ending] = () => this.#finish(ending).finally(end)
    }
  }

  static of(transaction: TransactionClientContract): TestTransaction {
    if (!known.has(transaction)) known.set(transaction, new TestTransaction(transaction))
    return known.get(transaction)!
  }

  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const run = this.#last.then(work)
    this.#last = run.catch(() => {})
    return run
  }

  async #finish(ending: Ending): Promise<void> {
    for (const finish of this.beforeEnd) await finish()
    for (const follower of this.followers) await follower[ending]()
  }
}
