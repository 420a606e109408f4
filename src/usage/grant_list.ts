// A tenant's open grants. A balance has what is left of each, and a grant's marker has the rest.
import { Unanswered } from '../client/unanswered.js'
import { ROLLED } from '../core/counters/rollover.js'
import { invalidArgument } from '../core/errors.js'
import { decodeKeyPart, isHashed, keyPart, markerKey } from '../core/keys.js'
import { NEVER, type Credits, type Operation, type Outcome, type Rule } from '../core/operations.js'
import { TenantKey } from '../core/tenant_key.js'
import type { Grant } from '../core/types.js'
import { windowAt } from '../core/windows/schedule.js'
import { takesCredits, type Quota } from '../plans/quota.js'
import type { UsageParts } from './parts.js'
import { QuotaEntry } from './quota_entry.js'

type Parts = Pick<UsageParts, 'plans' | 'resolver' | 'client' | 'observer'>

/** The id is there only if the balance has just its digest. */
type Memo = [amount?: number, id?: string]

export function creditable(quota: Quota): Quota {
  if (takesCredits(quota)) return quota
  throw invalidArgument(
    `"${quota.name}" cannot have credits: they are for a tenant's own rolling-day, ` +
      'fixed-window and billing-period quotas'
  )
}

export function grantKey({ shard, quota, name }: QuotaEntry, idPart: string): string {
  return markerKey(shard, 'grant', `${keyPart(quota.name)}:${name}:${idPart}`)
}

export function grantMemo(amount: number, id: string): string {
  return JSON.stringify((isHashed(keyPart(id)) ? [amount, id] : [amount]) satisfies Memo)
}

function rolledOver([, remaining, laterPeriods, amount]: Credits, rule: Rule, end: number): Grant {
  for (let count = 0; count < laterPeriods; count++) end = windowAt(rule.schedule!, end).end
  const expiresAt = new Date(end)
  return { id: `rollover:${expiresAt.toISOString()}`, amount, remaining, expiresAt }
}

/** In the order of spending. */
export async function listGrants(parts: Parts, tenant: unknown, name: unknown): Promise<Grant[]> {
  const { plans, resolver, client, observer } = parts
  const quota = creditable(plans.quota(name))
  const tenantKey = TenantKey.of(tenant)
  const allowance = resolver.allowance(await resolver.resolve(tenant, [{ quota }]), quota)
  const now = client.clock.now()
  const entry = new QuotaEntry(allowance, tenantKey, undefined, 0, 0, now)
  const { shard } = entry

  async function ask(operation: Operation): Promise<Outcome> {
    const reply = await client.send(operation, now)
    if (reply instanceof Unanswered)
      throw observer.failedClosed('grants', tenantKey.id, reply.error)
    return reply
  }

  const { readings } = await ask({
    type: 'charge',
    enforcement: 'check',
    shard,
    entries: [entry],
    listsGrants: true,
  })
  const grants = readings[0].paid.map(async (credits): Promise<Grant> => {
    const [part, remaining, expiresAt] = credits
    if (part === ROLLED)
      return rolledOver(credits, entry.rule, readings[0].resetAt || entry.rule.end)
    const { text } = await ask({ type: 'record', shard, entries: [], key: grantKey(entry, part) })
    // Release 0.1 did not store a grant's amount.
    const [amount = remaining, id = decodeKeyPart(part)] = JSON.parse(text || '[]') as Memo
    return { id, amount, remaining, expiresAt: expiresAt < NEVER ? new Date(expiresAt) : null }
  })
  return Promise.all(grants)
}
