import type { NextFn } from '@adonisjs/core/types/http'
import { Ruling } from '../accounting/ruling.js'
import { Account } from './account.js'
import { refusalOf } from './refusal.js'
import type { Middleware } from './route_quotas.js'

/** The ruling that refuses a request, or what runs in place of a plain `next()`, or neither. */
export type Passage = Ruling | ((next: NextFn) => Promise<unknown>) | undefined | void

/**
 * A middleware that may turn its request away, which then ends up charged by none. A refusal is
 * returned and thrown once here, since each throw costs about as much as a decision.
 */
export function gate(admit: (account: Account) => Promise<Passage>): Middleware {
  return async (ctx, next) => {
    const account = Account.of(ctx)
    let passage: Passage
    try {
      if (!account.engine) await account.open()
      passage = await admit(account)
    } catch (error) {
      await account.abandon()
      throw error
    }
    if (!(passage instanceof Ruling)) return passage ? passage(next) : next()

    await account.abandon()
    throw refusalOf(passage, account.engine.settings, ctx)
  }
}
