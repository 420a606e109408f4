// The entry point of this folder. A killed move starts over, and the marks in the two stores tell
// its leftovers from an app's data. The ledger changes hands last.
import { setTimeout as sleep } from 'node:timers/promises'
import { QuotaError, quoteAll } from '../core/errors.js'
import { watch } from '../format1/conversion.js'
import type { QuotaStore } from '../stores/contract.js'
import type { Database } from '../stores/sql/database.js'
import { Copier, hasData, isUnchanged, type OpenStore } from './copy.js'
import { drain, type StoreService } from './drain.js'
import { isBuiltIn, openSide } from './open.js'
import { dropBackups, listRedisPrefixes, readOwner, saveOwner } from './owner.js'
import type { Totals } from './records.js'
import type { BuiltInStore, Mark, StoreKind } from './types.js'

/** The configured store, and what the app has built on it. */
export type Target = {
  store: QuotaStore
  service: StoreService
  ledger: Database | undefined
  now(): number
}

export type Source = {
  store: BuiltInStore
  /** A service on a second instance of the store. The move closes it, so that it writes no more. */
  openService(): Promise<StoreService>
}

export type MoveStep = 'draining' | 'copying' | 'checking' | 'backing up'

export type MoveOptions = {
  /** Deletes what the target has of its own. */
  replace?: boolean
  onProgress?(step: MoveStep, keys: number): unknown
}

type Opened = OpenStore & { kind: StoreKind; mark: Mark | undefined }

function refused(message: string): QuotaError {
  return new QuotaError('E_QUOTA_MOVE_REFUSED', message)
}

async function open(store: QuotaStore, owner: StoreKind | undefined): Promise<Opened> {
  if (!isBuiltIn(store)) {
    throw refused('Set "store" in the config to stores.redis() or stores.database() first')
  }
  const side = await openSide(store)
  // A mark in the ledger's own store is from a move that never finished, or from an old dump.
  const mark = owner === store.builtIn ? undefined : await side.mark()
  return { store, side, kind: store.builtIn, mark }
}

async function findOwner({ service, ledger }: Target): Promise<StoreKind | undefined> {
  await service.ledger?.check()
  return ledger && (await readOwner(ledger)).kind
}

/** Returns a function that rejects if the store has run a batch since. */
async function watchForWrites({ side, kind }: Opened): Promise<() => Promise<void>> {
  const before = new Set(await side.producers())
  return async () => {
    if ((await side.producers()).every((producer) => before.has(producer))) return
    throw refused(
      `The ${kind} store is still in use: stop every process of the app, and run the move again`
    )
  }
}

/** Under a wrong prefix, the ledger would rebuild the keys and miss the last of the journal. */
async function requireKnownPrefix(store: BuiltInStore, ledger?: Database): Promise<void> {
  if (store.builtIn !== 'redis' || !ledger) return
  const known = await listRedisPrefixes(ledger)
  if (known.length === 0 || known.some((start) => `${start}2:` === store.connection.prefix)) return
  throw refused(`The ledger knows only of Redis keys under ${quoteAll(known)}: check --prefix`)
}

/** Makes the target the store that the app may use. */
async function handOver({ service, ledger }: Target, { side, kind }: Opened): Promise<void> {
  if (ledger && side.backUp) {
    await dropBackups(ledger)
    await side.backUp(ledger, () => service.ledger!.flush())
  }
  await side.setMark(undefined)
  if (!ledger) return
  await saveOwner(ledger, kind)
  if (!side.backUp) await dropBackups(ledger)
}

/** Copies the source's data into the target. Returns nothing if an earlier run has done that. */
export async function move(
  source: Source,
  target: Target,
  { replace, onProgress = () => {} }: MoveOptions = {}
): Promise<Totals | undefined> {
  const { ledger, now } = target
  if (isBuiltIn(target.store) && target.store.builtIn === source.store.builtIn) {
    throw refused(`The config still has the ${source.store.builtIn} store: set the new one first`)
  }
  const owner = await findOwner(target)
  const to = await open(target.store, owner)
  const from = await open(source.store, owner)
  const copier = new Copier(from, to, now)
  await requireKnownPrefix(from.store, ledger)
  if (from.mark && from.mark.state !== 'left') {
    throw refused(`The ${from.kind} store has only part of a move: finish that move first`)
  }

  const left = (ledger ? owner === to.kind : !to.mark) && from.mark
  if (left && (await isUnchanged(from, left.checksums, now))) {
    // The ledger rebuilds an empty Redis. Any other empty store is not the one that was filled.
    const isFilled = (ledger && to.side.backUp) || (await hasData(to, now))
    // Only a ledger can tell the data that was moved, and used since, from a store's own.
    if (isFilled && (ledger || !replace)) {
      // The last run may have been killed in its last step.
      if (ledger && !to.side.backUp) await dropBackups(ledger)
      return
    }
    if (!replace) {
      throw refused(
        `The data has been moved before, but the ${to.kind} store is empty. Check its connection ` +
          'and prefix, or pass --replace to copy the old data again'
      )
    }
  }

  const requireUnused = await watchForWrites(from)
  await sleep(watch.duration)
  await requireUnused()
  onProgress('draining', 0)
  const service = await source.openService()
  try {
    await drain(service)
  } finally {
    await service.close()
  }
  const requireUnchanged = await watchForWrites(from)
  if (!(await hasData(from, now))) {
    throw refused(
      `The ${from.kind} store has no quota data. Check --connection and --prefix, or pass --afresh`
    )
  }

  // What the app has counted in the target is billed, whatever becomes of its counters.
  const isLeftover = to.mark?.state === 'clearing' || to.mark?.state === 'filling'
  if (!isLeftover && (owner === to.kind || (await hasData(to, now)))) await drain(target.service)
  if (!replace) await requireNothingNewer(copier, to, now)

  if (ledger) await saveOwner(ledger, from.kind)
  await to.side.setMark({ state: 'clearing' })
  if (ledger && to.side.backUp) await dropBackups(ledger)
  await to.side.clear()
  await to.side.setMark({ state: 'filling' })
  await copier.copy((keys) => onProgress('copying', keys))
  const { totals, checksums } = await copier.check((keys) => onProgress('checking', keys))
  await requireUnchanged()

  await from.side.setMark({ state: 'left', checksums })
  if (ledger && to.side.backUp) onProgress('backing up', totals.keys)
  await handOver(target, to)
  return totals
}

/** The target may have what an earlier move left behind, or what the source has too, and no more. */
async function requireNothingNewer(copier: Copier, to: Opened, now: () => number): Promise<void> {
  const { mark, kind } = to
  if (mark?.state === 'clearing') return
  if (mark?.state === 'left' && (await isUnchanged(to, mark.checksums, now))) return
  const key = await copier.findOwnRecord()
  if (!key) return
  throw refused(
    `The ${kind} store has data that differs from the old store's, such as ${key}, and nothing was ` +
      'copied. Pass --replace to delete it and copy, or --afresh to keep it and copy nothing'
  )
}

/** Lets the app use the target without a move. Returns false if it could already. */
export async function startAfresh(target: Target): Promise<boolean> {
  const owner = await findOwner(target)
  const to = await open(target.store, owner)
  if (!to.mark && (!target.ledger || owner === to.kind)) return false
  // A marked store has only stale data, or part of a copy.
  if (to.mark) {
    await to.side.setMark({ state: 'clearing' })
    await to.side.clear()
  } else if (await hasData(to, target.now)) await drain(target.service)
  await handOver(target, to)
  return true
}
