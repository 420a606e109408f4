import { randomUUID } from 'node:crypto'
import type { StoreClient } from '../client/store_client.js'
import { Unanswered, type Reply } from '../client/unanswered.js'
import { SHARED_SHARD, markerKey } from '../core/keys.js'
import type { Entry, Reading, RecordOperation } from '../core/operations.js'
import { DAY, SECOND } from '../core/windows/duration.js'
import type { Quota } from '../plans/quota.js'
import {
  LIST_LENGTH,
  STREAK_GAP,
  isMarked,
  isRanked,
  mergeRows,
  withoutMarked,
  type Listed,
  type Lists,
  type RefusalStreak,
  type Rows,
  type UsageSample,
} from './lists.js'

const PUBLISH_EVERY = 5 * SECOND
const LONGEST_LISTED_ID = 1000
const MOST_MARKS = 200
const MOST_ERASE_TRIES = 50

const NO_ROWS: Rows = { nearest: [], refused: [] }

/** `erased` has the latest erasures, each as its mark, a space and its time. */
type Published = Lists & { version: string; erased?: string[] }

function isListable({ tenantId, subject }: Listed): boolean {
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
  #subjectStreaks = new Map<string, RefusalStreak>()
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
    if ((percent < this.#floor && !always) || !isRanked(quota)) return

    const until = rule.end > 0 ? rule.end : now + (rule.life || DAY)
    this.#samples.set(namespace + name, {
      tenantId: String(tenantId),
      quota: quota.name,
      percent,
      until,
    })
    if (this.#samples.size < 2 * LIST_LENGTH) return
    const best = [...this.#samples]
      .sort((a, b) => b[1].percent - a[1].percent)
      .slice(0, LIST_LENGTH)
    this.#samples = new Map(best)
    this.#floor = best[LIST_LENGTH - 1][1].percent + 1
  }

  addRefusal({ rule, tenantId, subject, amount, held }: Entry, retryAt: number, now: number): void {
    const streaks = subject ? this.#subjectStreaks : this.#streaks
    const name = `${rule.quota}\n${tenantId ?? ''}\n${subject ?? ''}`
    const before = streaks.get(name)
    if (!before && streaks.size >= LIST_LENGTH) return
    const goesOn = before && now - before.last < STREAK_GAP
    streaks.set(name, {
      tenantId: tenantId === null ? null : String(tenantId),
      quota: rule.quota,
      subject,
      attempted: amount + held,
      retryAt,
      since: goesOn ? before.since : now,
      last: now,
      count: goesOn ? before.count + 1 : 1,
    })
  }

  /**
   * Both lists, with what this process has seen merged in. `undefined` if the store is unreachable.
   * With `starts`, a store that has no lists gets empty ones, which then say since when they count.
   */
  async read(starts: boolean = false): Promise<Lists | undefined> {
    await this.publish()
    const reply = await this.#send()
    if (reply instanceof Unanswered) return
    if (starts && !reply.text) await this.#swap(1, (text) => this.#merge(text))
    const { nearest, refused, startedAt } = this.#merge(reply.text)
    return { nearest, refused, startedAt }
  }

  async publish(): Promise<void> {
    if (this.#unpublished.every(({ size }) => size === 0)) return
    // It is taken only once the store has answered, so that what is seen in an outage is kept.
    let seen: Rows | undefined
    let last: Published | undefined
    await this.#swap(5, (text) => (last = this.#merge(text, (seen ??= this.#take()))))
    if (last) this.#erased = new Set(last.erased)
  }

  /** Takes tenants or subjects off the lists, and off what any process has yet to publish. */
  async erase(marks: string[]): Promise<void> {
    const [all, now] = [new Set(marks), Date.now()]
    const reply = await this.#swap(MOST_ERASE_TRIES, (text) => {
      const { erased = [], ...lists } = this.#merge(text)
      return {
        ...lists,
        ...withoutMarked(all, lists),
        erased: [...erased, ...marks.map((mark) => `${mark} ${now}`)].slice(-MOST_MARKS),
      }
    })
    if (reply instanceof Unanswered) throw reply.error
    if (reply.verdict !== 'applied') throw new Error('Other processes keep changing the lists')
    for (const own of this.#unpublished)
      for (const [name, one] of own) if (isMarked(all, one)) own.delete(name)
    for (const mark of marks) this.#erased.add(`${mark} ${now}`)
  }

  stop(): void {
    clearInterval(this.#timer)
  }

  get #unpublished(): Map<string, Listed>[] {
    return [this.#samples, this.#streaks, this.#subjectStreaks]
  }

  #take(): Rows {
    const nearest = [...this.#samples.values()].filter(isListable)
    const refused = [...this.#streaks.values(), ...this.#subjectStreaks.values()].filter(isListable)
    for (const own of this.#unpublished) own.clear()
    this.#floor = 1
    return { nearest, refused }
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

  #merge(text: string, seen: Rows = NO_ROWS): Published {
    const now = this.#client.clock.now()
    const stored: Published = text ? JSON.parse(text) : { ...NO_ROWS, version: '', startedAt: now }
    // What this process has seen may be from before an erasure that is news to it.
    const erased = stored.erased?.filter((one) => Date.now() - Number(one.split(' ')[1]) < DAY)
    const news = erased?.filter((one) => !this.#erased.has(one)) ?? []
    const marks = new Set(news.map((one) => one.split(' ')[0]))
    // Release 0.1 wrote no `startedAt`.
    const { version, startedAt = 0 } = stored
    return { version, startedAt, erased, ...mergeRows(stored, withoutMarked(marks, seen), now) }
  }

  async #send(write?: RecordOperation['write']): Promise<Reply> {
    const key = markerKey(SHARED_SHARD, 'record', 'watchlist')
    const now = this.#client.clock.now()
    return this.#client.send({ type: 'record', shard: SHARED_SHARD, entries: [], key, write }, now)
  }
}
