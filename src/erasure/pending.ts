// Finds a tenant's or a subject's operations in the saved bundles, and takes them out.
import { Bundler, parseBundleId, readBundle, type Contents } from '../client/bundle.js'
import type { PendingOperation } from '../client/pending_operation.js'
import type { Spool } from '../client/spool.js'
import { StoreFault } from '../core/errors.js'
import { keyPart } from '../core/keys.js'
import type { Entry, Operation } from '../core/operations.js'
import type { Scope } from './scope.js'
import { hasDimension, type Target } from './target.js'

/** `contents` is what is left of the bundle without the target. */
export type Reduced = { id: string; contents: Contents }

type Test = (operation: Operation) => boolean

function ownerTest(target: Target, scope: Scope): Test {
  const owns = ({ tenantId, rule, subject, distinct, dimensions, draw }: Entry): boolean =>
    keyPart(String(tenantId ?? '')) === target.tenant.part &&
    (scope.owns({ tenant: target.tenant.part, quota: rule.quota, subject }) ||
      scope.ownsKey(distinct ?? '') ||
      hasDimension(target, dimensions) ||
      (!!draw && owns(draw.pool)))
  return ({ entries }) => entries.some(owns)
}

/** A check of nobody's counters. A batch's reply can only be read with as many entries as it had. */
function standIn({ shard, entries }: Operation): Operation {
  const blank = ({ namespace, balanceNamespace, rule }: Entry): Entry => ({
    ...{ namespace, balanceNamespace, shard, rule: { ...rule, ledger: undefined } },
    ...{ name: '', group: undefined, tenantId: null, subject: undefined, amount: 0, held: 0 },
  })
  return { type: 'charge', enforcement: 'check', shard, entries: entries.map(blank) }
}

/** Nothing if the bundle has none of the target's. */
function reduce(contents: Contents, isErased: Test): Contents | undefined {
  const isKept = ({ operation, next, cancellation }: PendingOperation): boolean =>
    !isErased(cancellation?.operation ?? operation) && (!next || isKept(next.pending))
  const items = contents.items.filter(isKept)
  const batches = items.flatMap(({ doubt }) => doubt?.batch ?? [])
  const shared = new Set(batches.filter(({ operations }) => operations.some(isErased)))
  for (const batch of shared)
    batch.operations = batch.operations.map((one) => (isErased(one) ? standIn(one) : one))
  if (items.length < contents.items.length || shared.size > 0) return { ...contents, items }
}

export async function findPending(spool: Spool, target: Target, scope: Scope): Promise<Reduced[]> {
  const found: Reduced[] = []
  for (const id of await spool.list()) {
    const bytes = parseBundleId(id) && (await spool.load(id))
    if (!bytes) continue
    let saved: Contents
    try {
      saved = readBundle(bytes)
    } catch {
      // Nobody can send a damaged bundle, and the adoption has logged it.
      continue
    }
    if (saved.retained && Buffer.from(saved.retained).includes(`:${target.tenant.part}`)) {
      throw new StoreFault(
        `The batches saved as ${id} have not reached the store yet, so nothing was erased: try again`
      )
    }
    const contents = reduce(saved, ownerTest(target, scope))
    if (contents) found.push({ id, contents })
  }
  return found
}

/** The operations that stay keep their slots, so it does no harm if both bundles are sent. */
export async function dropPending(spool: Spool, found: Reduced[]): Promise<void> {
  const bundler = new Bundler()
  for (const { id, contents } of found) {
    const { shard, kind } = parseBundleId(id)!
    if (contents.items.length > 0) {
      // The id keeps its time and its place in the order, which decide whether and when it is sent.
      const renamed = id.replace(/(?=-\d+-[a-z]+$)/, '0')
      await spool.save({ id: renamed, bytes: bundler.create(shard, kind, contents).bytes })
    }
    await spool.remove(id)
  }
}
