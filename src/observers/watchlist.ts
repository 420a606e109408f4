import { randomUUID } from 'node:crypto'
import type { Charge } from '../accounting/charge.js'
import type { Answer } from '../resilience/miss.js'
import type { Gateway } from '../resilience/gateway.js'
import { type NoteOperation, type Reading } from '../stores/contract.js'
import { SHARED_SHARD, receiptKey } from '../stores/keys.js'
import { DAY, HOUR, SECOND } from '../windows/duration.js'

const LENGTH = 300
const PUBLISH_EVERY = 5 * SECOND
const LONGEST_LISTED_ID = 1000

/** Refusals further apart than this are separate episodes. */
const EPISODE_GAP = HOUR

export type Sighting = { tenantId: string; quota: string; percent: number; until: number }

export type Episode = {
  tenantId: string | null
  quota: string
  /** Who was refused last, and for how much. */
  subject: string | undefined
  attempted: number
  since: number
  last: number
  count: number
}

export type Lists = { nearest: Sighting[]; refused: Episode[] }
type Published = Lists & { version: string }

function nameOf({ tenantId, quota }: Sighting | Episode): string {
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
  #gateway: Gateway
  #sightings = new Map<string, Sighting>()
  #episodes = new Map<string, Episode>()
  /** Usage below this percentage would not make the list. */
  #floor = 1
  #timer = setInterval(() => this.publish().catch(() => {}), PUBLISH_EVERY).unref()

  constructor(gateway: Gateway) {
    this.#gateway = gateway
  }

  /** `always` is for usage that an operator has lowered, which must replace what is listed. */
  saw({ quota, rule, key, owner }: Charge, reading: Reading, now: number, always = false): void {
    const { used, covered, credits } = reading
    const percent = Math.floor((100 * used) / (rule.limit + covered + credits || 1))
    if ((percent < this.#floor && !always) || quota.subject || quota.shared) return

    const until = rule.end > 0 ? rule.end : now + (rule.life || DAY)
    this.#sightings.set(key, { tenantId: String(owner.id), quota: quota.name, percent, until })
    if (this.#sightings.size < 2 * LENGTH) return
    const best = [...this.#sightings].sort((a, b) => b[1].percent - a[1].percent).slice(0, LENGTH)
    this.#sightings = new Map(best)
    this.#floor = best[LENGTH - 1][1].percent + 1
  }

  refused({ quota, owner, subject, stem, amount, held }: Charge, now: number): void {
    const name = stem + owner.part
    const before = this.#episodes.get(name)
    if (!before && this.#episodes.size >= LENGTH) return
    const goesOn = before && now - before.last < EPISODE_GAP
    this.#episodes.set(name, {
      tenantId: owner.id === null ? null : String(owner.id),
      quota: quota.name,
      subject,
      attempted: amount + held,
      since: goesOn ? before.since : now,
      last: now,
      count: goesOn ? before.count + 1 : 1,
    })
  }

  /** Both lists, with what this process has seen merged in. `undefined` if the store is away. */
  async read(): Promise<Lists | undefined> {
    await this.publish()
    const answer = await this.#send()
    return answer.verdict === 'missed' ? undefined : this.#merge(answer.text, [], [])
  }

  async publish(): Promise<void> {
    const sightings = [...this.#sightings.values()].filter(isListable)
    const episodes = [...this.#episodes.values()].filter(isListable)
    this.#sightings.clear()
    this.#episodes.clear()
    this.#floor = 1
    if (sightings.length + episodes.length === 0) return

    // A failed swap answers with the newer list, to merge into next.
    let answer = await this.#send()
    for (let tries = 0; tries < 5 && answer.verdict === 'skipped'; tries++) {
      const { version: expect, ...lists } = this.#merge(answer.text, sightings, episodes)
      const version = randomUUID()
      const text = JSON.stringify({ version, ...lists })
      answer = await this.#send({ expect, version, text, ttl: 2 * DAY })
    }
  }

  stop(): void {
    clearInterval(this.#timer)
  }

  #merge(text: string, sightings: Sighting[], episodes: Episode[]): Published {
    const now = this.#gateway.clock.now()
    const stored: Published = text ? JSON.parse(text) : { version: '', nearest: [], refused: [] }
    const nearest = new Map([...stored.nearest, ...sightings].map((one) => [nameOf(one), one]))
    const refused = new Map(stored.refused.map((one) => [nameOf(one), one]))
    for (const episode of episodes) {
      const before = refused.get(nameOf(episode))
      const goesOn = before && episode.since - before.last < EPISODE_GAP
      const since = goesOn ? Math.min(before.since, episode.since) : episode.since
      const count = episode.count + (goesOn ? before.count : 0)
      refused.set(nameOf(episode), { ...episode, since, count })
    }

    return {
      version: stored.version,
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

  async #send(write?: NoteOperation['write']): Promise<Answer> {
    const key = receiptKey(SHARED_SHARD, 'note', 'watchlist')
    const now = this.#gateway.clock.now()
    return this.#gateway.send({ type: 'note', shard: SHARED_SHARD, entries: [], key, write }, now)
  }
}
