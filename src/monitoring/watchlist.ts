import { randomUUID } from 'node:crypto'
import type { StoreClient } from '../client/store_client.js'
import { Unanswered, type Reply } from '../client/unanswered.js'
import { erasureMark } from '../core/erasure_mark.js'
import { SHARED_SHARD, keyPart, markerKey } from '../core/keys.js'
import type { Entry, Reading, RecordOperation } from '../core/operations.js'
import { DAY, HOUR, SECOND } from '../core/windows/duration.js'
import type { Quota } from '../plans/quota.js'

const LENGTH = 300
const PUBLISH_EVERY = 5 * SECOND
const LONGEST_LISTED_ID = 1000
const MOST_MARKS = 200
const MOST_ERASE_TRIES = 50

/** Refusals further apart than this are separate streaks. */
const STREAK_GAP = HOUR

export type UsageSample = { tenantId: string; quota: string; percent: number; until: number }

export type RefusalStreak = {
  tenantId: string | null
  quota: string
  /** Who was refused last, and for how much. */
  subject: string | undefined
  attempted: number
  since: number
  last: number
  count: number
}

export type Lists = { nearest: UsageSample[]; refused: RefusalStreak[] }
/** `erased` has the latest erasures, each as its mark, a space and its time. */
type Published = Lists & { version: string; erased?: string[] }

function isMarked(
  marks: Set<string>,
  { tenantId, subject }: { tenantId: string | null; subject?: string }
): boolean {
  if (marks.size === 0) return false
  const tenant = keyPart(tenantId ?? '')
  if (marks.has(erasureMark(tenant))) return true
  // A quota across tenants is listed under the tenant that called.
  return !!subject && [tenant, ''].some((owner) => marks.has(erasureMark(owner, keyPart(subject))))
}

function listKey({ tenantId, quota }: UsageSample | RefusalStreak): string {
  return JSON.stringify([tenantId, quota])
}

function isListable({ tenantId, subject }: { tenantId: string | null; subject?: string }): boolean {
  return (tenantId?.length ?? 0) + (subject?.length ?? 0) <= LONGEST_LISTED_ID
}

/**
 * The tenants nearest their limits and those being refused, for operators. Each process notes what
 * it sees and merges that into one short list in the store, so nothing has to scan the tenants.
 */
export class Watchlist {
  #client: StoreClient
  #samples = new Map<string, UsageSample>()
  #streaks = new Map<string, RefusalStreak>()
  /** Usage below this percentage would not make the list. */
  #floor = 1
  /** The erasures that the list had when this process last wrote it. */
  #erased = new Set<string>()
  #timer = setInterval(() => this.publish().catch(() => {}), PUBLISH_EVERY).unref()

  constructor(client: StoreClient) {
    this.#client = client
  }

  /** `always` is for usage that an operator has lowered, which must replace what is listed. */
  addUsage(
    quota: Quota,
    { rule, namespace, name, tenantId }: Entry,
    reading: Reading,
    now: number,
    always: boolean = false
  ): void {
    const { used, covered, credits } = reading
    const percent = Math.floor((100 * used) / (rule.limit + covered + credits || 1))
    if ((percent < this.#floor && !always) || quota.subject || quota.shared) return

    const until = rule.end > 0 ? rule.end : now + (rule.life || DAY)
    this.#samples.set(namespace + name, {
      tenantId: String(tenantId),
      quota: quota.name,
      percent,
      until,
    })
    if (this.#samples.size < 2 * LENGTH) return
    const best = [...this.#samples].sort((a, b) => b[1].percent - a[1].percent).slice(0, LENGTH)
    this.#samples = new Map(best)
    this.#floor = best[LENGTH - 1][1].percent + 1
  }

  addRefusal({ rule, tenantId, subject, amount, held }: Entry, now: number): void {
    const name = `${rule.quota}\n${tenantId ?? ''}`
    const before = this.#streaks.get(name)
    if (!before && this.#streaks.size >= LENGTH) return
    const goesOn = before && now - before.last < STREAK_GAP
    this.#streaks.set(name, {
      tenantId: tenantId === null ? null : String(tenantId),
      quota: rule.quota,
      subject,
      attempted: amount + held,
      since: goesOn ? before.since : now,
      last: now,
      count: goesOn ? before.count + 1 : 1,
    })
  }

  /** Both lists, with what this process has seen merged in. `undefined` if the store is unreachable. */
  async read(): Promise<Lists | undefined> {
    await this.publish()
    const reply = await this.#send()
    if (reply instanceof Unanswered) return
    const { nearest, refused } = this.#merge(reply.text, [], [])
    return { nearest, refused }
  }

  async publish(): Promise<void> {
    const samples = [...this.#samples.values()].filter(isListable)
    const streaks = [...this.#streaks.values()].filter(isListable)
    this.#samples.clear()
    this.#streaks.clear()
    this.#floor = 1
    if (samples.length + streaks.length === 0) return

    let last: Published | undefined
    await this.#swap(5, (text) => (last = this.#merge(text, samples, streaks)))
    if (last) this.#erased = new Set(last.erased)
  }

  /** Takes tenants or subjects off the lists, and off what any process has yet to publish. */
  async erase(marks: string[]): Promise<void> {
    const [all, now] = [new Set(marks), Date.now()]
    const reply = await this.#swap(MOST_ERASE_TRIES, (text) => {
      const { version, nearest, refused, erased = [] } = this.#merge(text, [], [])
      return {
        version,
        nearest: nearest.filter((one) => !isMarked(all, one)),
        refused: refused.filter((one) => !isMarked(all, one)),
        erased: [...erased, ...marks.map((mark) => `${mark} ${now}`)].slice(-MOST_MARKS),
      }
    })
    if (reply instanceof Unanswered) throw reply.error
    if (reply.verdict !== 'applied') throw new Error('Other processes keep changing the lists')
    for (const own of [this.#samples, this.#streaks])
      for (const [name, one] of own) if (isMarked(all, one)) own.delete(name)
    for (const mark of marks) this.#erased.add(`${mark} ${now}`)
  }

  stop(): void {
    clearInterval(this.#timer)
  }

  /** A failed swap answers with the newer list, to change next. */
  async #swap(tries: number, change: (text: string) => Published): Promise<Reply> {
    let reply = await this.#send()
    while (tries-- > 0 && reply.verdict === 'skipped') {
      const { version: expect, ...lists } = change(reply.text)
      const version = randomUUID()
      const text = JSON.stringify({ version, ...lists })
      reply = await this.#send({ expect, version, text, ttl: 2 * DAY })
    }
    return reply
  }

  #merge(text: string, seen: UsageSample[], seenStreaks: RefusalStreak[]): Published {
    const now = this.#client.clock.now()
    const stored: Published = text ? JSON.parse(text) : { version: '', nearest: [], refused: [] }
    // What this process has seen may be from before an erasure that is news to it.
    const erased = stored.erased?.filter((one) => Date.now() - Number(one.split(' ')[1]) < DAY)
    const news = erased?.filter((one) => !this.#erased.has(one)) ?? []
    const marks = new Set(news.map((one) => one.split(' ')[0]))
    const samples = seen.filter((one) => !isMarked(marks, one))
    const streaks = seenStreaks.filter((one) => !isMarked(marks, one))
    const nearest = new Map([...stored.nearest, ...samples].map((one) => [listKey(one), one]))
    const refused = new Map(stored.refused.map((one) => [listKey(one), one]))
    for (const streak of streaks) {
      const before = refused.get(listKey(streak))
      const goesOn = before && streak.since - before.last < STREAK_GAP
      const since = goesOn ? Math.min(before.since, streak.since) : streak.since
      const count = streak.count + (goesOn ? before.count : 0)
      refused.set(listKey(streak), { ...streak, since, count })
    }

    return {
      version: stored.version,
      erased,
      nearest: [...nearest.values()]
        .filter(({ until, percent }) => until > now && percent > 0)
        .sort((a, b) => b.percent - a.percent)
        .slice(0, LENGTH),
      refused: [...refused.values()]
        .filter(({ last }) => now - last < DAY)
        .sort((a, b) => b.last - a.last)
        .slice(0, LENGTH),
    }
  }

  async #send(write?: RecordOperation['write']): Promise<Reply> {
    const key = markerKey(SHARED_SHARD, 'record', 'watchlist')
    const now = this.#client.clock.now()
    return this.#client.send({ type: 'record', shard: SHARED_SHARD, entries: [], key, write }, now)
  }
}
