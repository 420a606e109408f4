import { setTimeout as sleep } from 'node:timers/promises'
import type { Spool } from '../client/spool.js'
import type { BackgroundTasks } from '../core/background_tasks.js'
import { blankRead } from '../core/entries.js'
import { QuotaError, StoreFault, StoreRefusal } from '../core/errors.js'
import { invalidArgument, invalidConfig, show } from '../core/errors.js'
import { QuotaAdjusted } from '../core/events.js'
import { SHARD_TAGS, SHARED_SHARD } from '../core/keys.js'
import { checkOptions } from '../core/method_options.js'
import type { ForgetOptions } from '../core/types.js'
import { DAY, HOUR } from '../core/windows/duration.js'
import type { Ledger } from '../ledger/ledger.js'
import { LEDGER_LOCK } from '../ledger/repository.js'
import type { Monitor } from '../monitoring/monitor.js'
import type { OverrideChange, Send } from '../overrides/records.js'
import type { Replica } from '../overrides/replica.js'
import { NoAnswer, backgroundSender, foregroundSender } from '../overrides/senders.js'
import { Writer } from '../overrides/writer.js'
import type { KeyScan } from '../stores/contract.js'
import { listPartitions } from '../stores/partitions.js'
import { NOT_BACKED_UP, backupKind } from '../stores/redis/backups.js'
import type { Database } from '../stores/sql/database.js'
import { keyPages } from '../stores/sql/key_pages.js'
import type { Session } from '../stores/sql/session.js'
import type { UsageParts } from '../usage/parts.js'
import { eraseSubjectRows, eraseTenantRows, findUnbilled } from './ledger_rows.js'
import { dropPending, findPending, type Reduced } from './pending.js'
import { Scope, type Mark } from './scope.js'
import { findKeys, redact, type Found } from './store_keys.js'
import { marksOf, parseTarget, type Target } from './target.js'
import { overrideRemovals, recentMarks, sealing, tombstones, unsealed } from './tombstones.js'

type Parts = Pick<UsageParts, 'plans' | 'client' | 'outageLog' | 'reporter' | 'localCounts'> & {
  observer: Monitor
  replica: Replica
  spool: Spool
  background: BackgroundTasks
  timeout: number
  ledger: Ledger | undefined
  database: Database | undefined
}

/** With no ledger, an erasure is repeated in full, which would also hit an id that is in use again. */
const REMEMBERED_FOR = { withLedger: 7 * DAY, without: HOUR }
const MOST_PASSES = 4
const BACKLOG_PATIENCE = 5000

function unbilled({ tenant }: Target, reason: string): QuotaError {
  const message = `The tenant ${show(tenant.id)} has ${reason}, or use "force" to lose it`
  return new QuotaError('E_UNBILLED_USAGE', message, 409)
}

/** Removes tenants and subjects. Each step can be repeated, so an interrupted run is just run again. */
export class Erasure {
  #parts: Parts
  #send: Send
  #writer: Writer

  constructor(parts: Parts) {
    const { client, replica, background } = (this.#parts = parts)
    this.#send = foregroundSender(client)
    this.#writer = new Writer(replica, client)
    if (!client.store.retention) return
    const { onRestored } = client.store
    client.store.onRestored = (restoration) => {
      onRestored?.(restoration)
      if (restoration.cause === 'evicted') return
      // Taken now, because the replica is about to follow the store back in time.
      const known = recentMarks(replica, client.clock.now())
      void background.run(
        'Could not check the restored quota store for erased data: repeat any recent forget',
        () => this.#eraseAgain(known)
      )
    }
  }

  async forget(tenant: unknown, options?: ForgetOptions): Promise<void> {
    const { plans, client, observer, reporter } = this.#parts
    checkOptions('forget', options)
    const { subjects, force = false, actor } = options ?? {}
    if (typeof force !== 'boolean')
      throw invalidArgument(`"force" must be true or false, not ${show(force)}`)
    const target = parseTarget(tenant, subjects, plans)
    const { scan } = client.store
    if (!scan) throw invalidConfig('store', 'this store has no "scan", which forget needs')

    const tenantId = target.tenant.id
    try {
      await this.#erase(target, scan, force)
    } catch (error) {
      const cause = (error instanceof NoAnswer ? error.reply.error : error) as Error
      if (cause instanceof QuotaError) throw cause
      if (cause instanceof StoreRefusal) throw new StoreFault(`forget cannot run. ${cause.message}`)
      throw observer.failedClosed('forget', tenantId, cause)
    }
    const fields = { tenantId, subjects, actor: actor ?? null }
    reporter.emit(QuotaAdjusted, { action: 'forget', quota: null, value: 0, ...fields })
  }

  async #erase(target: Target, scan: KeyScan, force: boolean): Promise<void> {
    const { plans, client, spool, localCounts, ledger, database } = this.#parts
    const { tenant, subjects } = target
    const scope = new Scope(marksOf(target), plans)
    const requireBilled = async (session: Pick<Session, 'query'>): Promise<void> => {
      const reason = force || subjects ? undefined : await findUnbilled(session, tenant.part)
      if (reason) throw unbilled(target, reason)
    }

    // Nothing is erased until all that could refuse has been tried.
    await this.#send(blankRead(tenant.shard))
    await this.#inLedger(target, () => ledger!.check())
    const pending = await this.#sendPending(target, scope, force)
    await this.#inLedger(target, () => ledger!.flush().then(() => requireBilled(database!)))
    const found = await this.#find(target, scope, scan)

    await dropPending(spool, pending)
    const now = client.clock.now()
    const until = now + REMEMBERED_FOR[ledger ? 'withLedger' : 'without']
    await this.#eraseShared(scope, client.store.retention ? tombstones(scope, now, until) : [])
    await this.#eraseKeys(target, scope, scan, found)
    localCounts?.forget(tenant.part, (key) => scope.ownsKey(key))
    for (const mark of client.store.retention ? scope.marks : []) {
      for (const shard of new Set([tenant.shard, SHARED_SHARD]))
        await this.#send(sealing(shard, { ...mark, at: now }, until - now))
    }
    await this.#inLedger(target, () =>
      subjects
        ? eraseSubjectRows(database!, tenant.part, subjects, scope)
        : eraseTenantRows(database!, tenant.part, requireBilled)
    )
  }

  /** Charges what is pending, and returns the bundles that still have some of the target's. */
  async #sendPending(target: Target, scope: Scope, force: boolean): Promise<Reduced[]> {
    const { outageLog, spool } = this.#parts
    const isBehind = (): boolean => outageLog.isBehind(target.tenant.shard)
    for (let waited = 0; isBehind() && waited < BACKLOG_PATIENCE; waited += 20) await sleep(20)
    await outageLog.save()
    await outageLog.adoption.runAnew()
    const pending = await findPending(spool, target, scope)
    if (force || (pending.length === 0 && !(isBehind() && !spool.hasPlaces))) return pending
    throw unbilled(target, 'pending usage that has not reached the store: try again later')
  }

  /** The backups are searched too, for keys that Redis has evicted. */
  async #find(target: Target, scope: Scope, scan: KeyScan): Promise<Found> {
    const { client, database } = this.#parts
    const { shard, part } = target.tenant
    const partition = client.partitionOf(shard)
    const sources = [scan.keys(partition, `:${part}`)]
    if (database && client.store.retention)
      sources.push(keyPages(database, 'quota_backups', SHARD_TAGS[shard], `:${part}`))
    return findKeys({ target, scope, scan, partition, send: this.#send }, sources)
  }

  /** Takes it out of the records that all tenants share: the overrides and the dashboard's lists. */
  async #eraseShared(scope: Scope, additions: OverrideChange[]): Promise<void> {
    const { client, replica, observer } = this.#parts
    await replica.update(this.#send)
    const changes = [...additions, ...overrideRemovals(replica, scope, client.clock.now())]
    const onApplied = (): void => {}
    await Promise.all(
      changes.map((change) =>
        this.#writer.write({ change, audit: undefined, onApplied, isExempt: true })
      )
    )
    await observer.watchlist.erase(scope.marks.map(({ mark }) => mark))
    observer.thresholds.forget()
  }

  /** Goes on until a search finds nothing, since a call in flight can write a key again. */
  async #eraseKeys(target: Target, scope: Scope, scan: KeyScan, found: Found): Promise<void> {
    const { client, ledger, database } = this.#parts
    const own = client.partitionOf(target.tenant.shard)
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const { keys, calls } = found
      for (const partition of new Set([own, client.partitionOf(SHARED_SHARD)]))
        await scan.editReplies?.(partition, (text) => redact(text, scope, calls))
      await scan.delete(own, keys)
      await this.#inLedger(target, async () => {
        await ledger!.flush()
        // A backup that has expired is no longer known to Redis, and so is not in the flush.
        await database!.transaction(LEDGER_LOCK, (session) =>
          session.queryIn('delete from quota_backups where id', keys)
        )
      })
      found = await this.#find(target, scope, scan)
      if (!found.isAnyLive) return
    }
    const message = `Calls keep charging ${show(target.tenant.id)}: stop those, and forget it again`
    throw new QuotaError('E_TENANT_IN_USE', message, 409)
  }

  /** A rebuild sets right the keys that the ledger backs up, but an old dump has others too. */
  async #eraseAgain(known: Mark[]): Promise<void> {
    const { plans, client, replica, timeout, ledger } = this.#parts
    const { store, clock } = client
    await replica.update(backgroundSender(client, timeout))
    const marks = [...known, ...recentMarks(replica, clock.now())]
    if (marks.length === 0 || !store.scan) return

    for (const partition of listPartitions(store)) {
      const scope = new Scope(await unsealed(marks, store.scan, partition), plans)
      if (scope.marks.length === 0) continue
      if (partition === client.partitionOf(SHARED_SHARD)) {
        if (!ledger) await this.#eraseShared(scope, [])
        else await this.#parts.observer.watchlist.erase(scope.marks.map(({ mark }) => mark))
      }
      const isBack = (key: string): boolean =>
        (!ledger || backupKind(key) === NOT_BACKED_UP) && scope.ownsKey(key)
      await store.scan.editReplies?.(partition, (text) => redact(text, scope, new Set()))
      for await (const keys of store.scan.keys(partition))
        await store.scan.delete(partition, keys.filter(isBack))
    }
  }

  /** Does nothing if the ledger is off. */
  async #inLedger({ tenant }: Target, work: () => Promise<unknown>): Promise<void> {
    if (!this.#parts.ledger) return
    await work().catch((error: Error) => {
      if (error instanceof QuotaError) throw error
      throw this.#parts.observer.failedClosed('forget', tenant.id, error, 'database')
    })
  }
}
