import { show } from '../core/errors.js'
import { InvalidInputException } from '../core/exceptions.js'
import { isInUse } from '../core/in_use.js'
import type { Listed } from '../monitoring/lists.js'
import type { Admin } from './admin.js'
import { LiveRows, inTurns } from './live_rows.js'
import type { NearMatch } from './replies.js'

const MOST_MATCHES = 5
const MOST_CANDIDATES = 50
/** Shorter text is part of too many names. */
const SHORTEST_PART = 3

type Typed = { per: string; subject: string; tenant: string | null }

function fold(text: string): string {
  return text.normalize('NFKC').trim().toLowerCase()
}

/** Counters cannot be searched, so this tries other spellings and kinds, and those refused lately. */
async function candidates({ parts }: Admin, { subject, tenant }: Typed): Promise<Listed[]> {
  const folded = fold(subject)
  const spellings = [...new Set([subject.trim(), folded, folded.toUpperCase()])].filter(Boolean)
  const guesses = [...parts.plans.quotas.values()]
    .filter((quota) => quota.subject && (quota.shared || tenant !== null))
    .flatMap(({ name }) =>
      spellings.map((one) => ({ tenantId: tenant, quota: name, subject: one }))
    )

  const refused = (await parts.observer.watchlist.read())?.refused ?? []
  const same = refused.filter((one) => one.subject && fold(one.subject) === folded)
  const longer = refused.filter(
    (one) => folded.length >= SHORTEST_PART && fold(one.subject ?? '').includes(folded)
  )
  return [...guesses, ...[...same, ...longer].slice(0, MOST_CANDIDATES)]
}

/** Other subjects that an operator may have meant, and that have usage or a block now. */
export async function nearMatches(admin: Admin, typed: Typed): Promise<NearMatch[]> {
  const live = new LiveRows(admin)
  const found = await inTurns(
    await candidates(admin, typed),
    async (listed): Promise<NearMatch[]> => {
      const row = await live.read(listed)
      if (!row || !isInUse(row.status)) return []
      const quota = admin.parts.plans.quota(listed.quota)
      const tenant = quota.shared ? null : await live.label(listed.tenantId!)
      const match = { per: quota.subject!, subject: listed.subject!, tenant }
      const isTyped = match.per === typed.per && match.subject === typed.subject
      return isTyped && (!tenant || tenant.id === typed.tenant) ? [] : [match]
    }
  )
  const distinct = new Map(found.flat().map((match) => [JSON.stringify(match), match]))
  return [...distinct.values()].slice(0, MOST_MATCHES)
}

export function describeMatches(matches: NearMatch[]): string {
  const names = matches.map(
    ({ per, subject, tenant }) =>
      `${per} ${show(subject)}${tenant ? ` of tenant ${show(tenant.id)}` : ''}`
  )
  return `Did you mean ${names.join(' or ')}?`
}

export class UnknownSubject extends InvalidInputException {
  matches: NearMatch[]

  constructor({ message, code }: InvalidInputException, matches: NearMatch[]) {
    super(`${message}. ${describeMatches(matches)}`, code)
    this.matches = matches
  }
}
