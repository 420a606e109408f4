// The counting rules stand twice. Here the same operations go to the TypeScript and to the Lua.
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { applyOperation } from '../../src/core/counters/apply_operation.js'
import { keysOf } from '../../src/core/counters/keys_of.js'
import { MOST_GRANTS, SETTLING_TIME } from '../../src/core/counters/credits.js'
import { keptUntil } from '../../src/core/counters/periods.js'
import { emptyBalance, emptyCounter } from '../../src/core/counters/state.js'
import { withPools } from '../../src/core/entries.js'
import type { Outcome, Rule } from '../../src/core/operations.js'
import { Aggregator } from '../../src/ledger/aggregator.js'
import { toRows } from '../../src/ledger/rows.js'
import { BACKED_UP, backupKind, readCopy } from '../../src/stores/redis/backups.js'
import { writeValue } from '../../src/stores/redis/values.js'
import { LoadedRecords } from '../../src/stores/database/records.js'
import { decodeRow, encodeRow } from '../../src/stores/database/row_content.js'
import { onStores, type Backend } from '../helpers/stores.js'
import { largeOperationsFor } from './large_operations.js'
import {
  holdingOperationsFor,
  operationsFor,
  pricedOperationsFor,
  steadyOperationsFor,
} from './raw_operations.js'
import { readBalance, readCounter, readMarker } from '../../src/stores/redis/read_values.js'

const PREFIX = 'quotas:2:'
const RUNS = Number(process.env.TWIN_RUNS ?? 150)

// Either side may keep what can no longer matter, and each drops it at its own moment.
function liveTally(tally: any, rule: Rule, now: number) {
  if (rule.kind === 'bucket') return tally.emptyAt > now ? tally : null
  if (rule.kind === 'level') return tally.used
  const life = rule.life || rule.end - rule.start
  const pairs = (tally?.buckets ?? []).flatMap((time: number, index: number, all: number[]) =>
    index % 2 === 0 && all[index + 1] > 0 && time + life > now ? [[time, all[index + 1]]] : []
  )
  return { pairs, at: pairs.length > 0 ? tally.at : 0 }
}

function liveCounter(state: any = emptyCounter(), rule: Rule, now: number) {
  const { generation, resets, lastResetAt, seen, blockedUntil, blockedCeiling } = state
  return {
    ...{ generation, resets, lastResetAt, seen, low: state.low },
    block: blockedUntil > now && [blockedUntil, blockedCeiling],
    plan: liveTally(state.plan, rule, now),
    paid: rule.kind !== 'bucket' && rule.kind !== 'level' && liveTally(state.paid, rule, now),
    periods: (state.periods ?? []).filter((period: any) => keptUntil(period, rule) > now),
  }
}

function liveBalance({ holds, grants }: any = emptyBalance(), now: number) {
  return {
    holds: holds.flatMap(([at, , amount]: any) => (at > now ? [`${at} ${amount}`] : [])).sort(),
    expired: grants
      .filter((grant: any) => grant[2] <= now && grant[2] + SETTLING_TIME > now)
      .slice(-MOST_GRANTS),
    grants: grants.filter((grant: any) => grant[2] > now),
  }
}

function liveMarker(marker: any, now: number) {
  const { expiresAt = 0, time = 0, replays = 0, tag = '', owner = '', text = '' } = marker ?? {}
  return expiresAt > now && { expiresAt, time, replays, tag, owner, text }
}

/** What the lines come to in the ledger. Lines that say the same may be grouped differently. */
function booked(lines: string[]) {
  const { usage, additions } = toRows([...new Aggregator().add(lines.join('\n')).slices()].flat())
  const totals: Record<string, any> = {}
  additions.sort((a, b) => a.row.last_at - b.row.last_at)
  for (const { row } of additions) {
    const name = [row.quota, row.counter_type, row.period].join()
    const before = totals[name]
    totals[name] = { ...row, first_at: Math.min(row.first_at, before?.first_at ?? Infinity) }
    for (const part of ['included', 'credits', 'overage'] as const)
      totals[name][part] += before?.[part] ?? 0
  }
  return {
    totals,
    usage: usage
      .filter(({ amount }) => amount)
      .map((row) => JSON.stringify(row))
      .sort(),
    changes: lines.filter((line) => line.startsWith('c')),
  }
}

/** Returns the verdicts that came up. With `swaps`, the two now and then exchange their counters. */
async function compare(
  backend: Backend,
  takesShortcut: boolean,
  sourceFor = operationsFor,
  runs = RUNS,
  swaps = false
) {
  const store: any = await backend.create()
  const redis = new Redis(backend.server.config)
  onTestFinished(() => (redis.disconnect(), store.close()))
  await redis.flushall()
  let time = 0
  store.journal.backupSource = {
    now: () => time,
    position: async () => ({ id: '', sequence: 0 }),
    fence: async () => 1,
    backups: async function* () {},
    find: async () => [],
  }

  let sequence = 0
  const verdicts = new Set<string>()
  for (let seed = 1; seed <= runs; seed++) {
    const source = sourceFor(seed, `t${seed}`)
    const rows = new Map<string, string>()
    for (let turn = 0; turn < 30; turn++) {
      const { now, operations: offered } = source.nextBatch()
      time = now
      const where = `seed ${seed}, batch ${turn}`
      // Any call that says when it was reserved takes the full rules, and "now" changes nothing.
      const sent = takesShortcut ? offered : offered.map((one) => ({ reservedAt: now, ...one }))
      const batch = { producer: 'lane', sequence: ++sequence, partition: 0, now, operations: sent }
      const answers: Outcome[] = (await store.apply(batch)).outcomes
      const wasRun = (_: unknown, index: number) => !/^(busy|holds)$/.test(answers[index].text)
      const operations = offered.filter(wasRun)

      const records = new LoadedRecords(Array.from(rows, ([id, content]) => ({ id, content })))
      const outcomes = operations.map((operation) => applyOperation(records, operation, now))
      for (const [key, value] of records.changes) {
        if (value) rows.set(key, encodeRow(value))
        else rows.delete(key)
      }

      expect(answers.filter(wasRun), where).toEqual(JSON.parse(JSON.stringify(outcomes)))

      const entries = await redis.lrange(`${PREFIX}j:lines`, 1, -1)
      await redis.ltrim(`${PREFIX}j:lines`, 0, 0)
      expect(booked(entries.flatMap((one) => one.split('\n'))), where).toEqual(
        booked(records.lines)
      )

      const rules = new Map(
        operations.flatMap((one) =>
          withPools(one.entries).map((entry: any) => [entry.namespace + entry.name, entry.rule])
        )
      )
      const keys = [...new Set(operations.flatMap(keysOf))]
      const values = keys.length > 0 ? await redis.mgetBuffer(keys.map((key) => PREFIX + key)) : []
      for (const [index, key] of keys.entries()) {
        const [bytes, ours] = [
          values[index] ?? undefined,
          rows.has(key) ? (decodeRow(rows.get(key)!) as any) : undefined,
        ]
        // The ledger's copy of a key is the key itself.
        const hasGrants = key[4] === 'a' && ours?.grants.length > 0
        if (!swaps && bytes && (backupKind(key) === BACKED_UP || hasGrants)) {
          const copy = readCopy(key, (await redis.hgetBuffer(`${PREFIX}j:changed`, PREFIX + key))!)
          expect(copy.value, `${where}, ${key}`).toBe(bytes.toString('base64'))
        }
        const rule = rules.get(key) as Rule | undefined
        if (rule) {
          const theirs = bytes && readCounter(bytes, rule)
          expect(liveCounter(theirs, rule, now), `${where}, ${key}`).toEqual(
            liveCounter(ours, rule, now)
          )
          // The shortcut leaves an expiry alone within a bucket, and what is kept to spare covers that.
          if (ours)
            expect(theirs!.expiresAt, `${where}, ${key}`).toBeGreaterThanOrEqual(
              ours.expiresAt - rule.step
            )
          if (swaps && theirs && ours && turn % 3 === 2) {
            const written = writeValue(ours, rule.kind)
            // A move stops if a value does not read back as it was written.
            const reread = decodeRow(encodeRow(readCounter(written, rule)))
            expect(writeValue(reread, rule.kind), `${where}, ${key}`).toEqual(written)
            await redis.set(PREFIX + key, written, 'KEEPTTL')
            rows.set(key, encodeRow(theirs))
          }
        } else if (key[4] === 'a') {
          const theirs =
            bytes &&
            readBalance(bytes, await redis.zrange(`${PREFIX}${key}/holds`, 0, -1, 'WITHSCORES'))
          expect(liveBalance(theirs, now), `${where}, ${key}`).toEqual(liveBalance(ours, now))
          if (ours?.expiresAt > now)
            expect(theirs!.expiresAt, where).toBeGreaterThanOrEqual(ours.expiresAt)
        } else if (key[5] === ':') {
          // Only Redis notes whether a compensation made a refund's marker, for its redo.
          const theirs = bytes && { ...readMarker(bytes), ...(key[4] === 'o' && { time: 0 }) }
          expect(liveMarker(theirs, now), `${where}, ${key}`).toEqual(liveMarker(ours, now))
        }
      }
      outcomes.forEach((outcome, index) => {
        source.saw(operations[index], outcome)
        verdicts.add(outcome.verdict)
      })
    }
  }
  return [...verdicts].sort()
}

onStores(['redis'], (backend) => {
  const verdicts = ['applied', 'conflict', 'refused', 'replayed', 'skipped']
  test('Lua and TypeScript agree, through the shortcut', async () => {
    expect(await compare(backend, true)).toEqual(verdicts)
  })

  test('Lua and TypeScript agree, around the shortcut', async () => {
    expect(await compare(backend, false)).toEqual(verdicts)
  })

  test('Lua and TypeScript agree on pools, rollover, distinct counts and dimensions', async () => {
    expect(await compare(backend, true, pricedOperationsFor)).toEqual(verdicts)
  })

  test('Lua and TypeScript agree on charges that are made from a note', async () => {
    expect(await compare(backend, true, steadyOperationsFor)).toContain('replayed')
  })

  test('Lua and TypeScript agree on holds that are alone in their balance', async () => {
    expect(await compare(backend, true, holdingOperationsFor)).toContain('skipped')
  })

  test("Lua and TypeScript can go on from each other's counters, as after a move", async () => {
    for (const source of [operationsFor, pricedOperationsFor])
      expect(await compare(backend, true, source, RUNS / 5, true)).toContain('refused')
    await compare(backend, true, largeOperationsFor, RUNS / 75, true)
  })

  test('Lua and TypeScript agree on values that are stored in pages', async () => {
    expect(await compare(backend, true, largeOperationsFor, RUNS / 25)).toContain('refused')
  })
})
