import { AsyncLocalStorage, createHook } from 'node:async_hooks'
import { getEventListeners } from 'node:events'
import { expect, onTestFinished, test, vi } from 'vitest'
import { DependencyDegraded } from '../../src/core/events.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { MOST_IN_LINE } from '../../src/usage/waiting/lines.js'
import { LONG, REFUSED, newTenant, start } from './scene.js'

const tenant = newTenant()
const setUp = (plans?: object) => start(new MemoryStore(), plans)
const nextTurn = () => new Promise(setImmediate)

test.each([
  ...[-1, 1.5, Infinity, 'soon', true, null].map((wait) => [{ wait }, '"wait" must be']),
  [{ signal: {} }, '"signal" must be an AbortSignal'],
  [{ signal: new AbortController() }, 'not its controller'],
  [{ signal: AbortSignal.abort(new Error('too late')) }, 'too late'],
] as [object, string][])('%o is rejected before the store is asked', async (options, message) => {
  const { quotas, charges } = setUp()
  await expect(quotas.consume(tenant, 'tokens', 1, options)).rejects.toThrow(message)
  await expect(quotas.reserve(tenant, { jobs: 1 }, options)).rejects.toThrow(message)
  expect(charges).toEqual([])
})

test('a wait of 0 makes one attempt', async () => {
  const { quotas, charges } = setUp()
  await quotas.reserve(tenant, { jobs: 1 })
  await expect(quotas.reserve(tenant, { jobs: 1 }, { wait: 0 })).rejects.toMatchObject(REFUSED)
  expect(charges).toHaveLength(2)
})

test('a slot that this process frees is taken without a poll', async () => {
  const { quotas } = setUp()
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'], now: 1_800_000_000_000 })
  onTestFinished(() => void vi.useRealTimers())
  const held = await quotas.reserve(tenant, { jobs: 1 })
  const waiting = quotas.reserve(tenant, { jobs: 1 }, LONG)
  await nextTurn()
  await held.release()
  vi.advanceTimersByTime(1)
  await expect(waiting).resolves.toHaveProperty('expiresAt')
})

test('waiters for two quotas change lines together', async () => {
  const { quotas, charges, attempts } = setUp()
  const job = await quotas.reserve(tenant, { jobs: 1 })
  const workers = await quotas.reserve(tenant, { workers: 5 })
  const all = Array.from({ length: 200 }, () =>
    quotas.withReservation(tenant, { jobs: 1, workers: 1 }, () => {}, LONG)
  )
  await attempts(1)
  await job.release()
  await attempts(2)
  expect(charges.length).toBeLessThan(50)
  await workers.release()
  await Promise.all(all)
})

test('an abort during a leaky bucket’s delay gives the place back', async () => {
  const { quotas } = setUp()
  await quotas.consume(tenant, 'drip', 1, LONG)
  const stop = new AbortController()
  const delayed = quotas.consume(tenant, 'drip', 1, { signal: stop.signal })
  await nextTurn()
  expect(await quotas.getUsage(tenant, 'drip')).toBe(2)
  stop.abort('gone')
  await expect(delayed).rejects.toBe('gone')
  expect(await quotas.getUsage(tenant, 'drip')).toBe(1)
})

test('an aborted replay leaves the first charge', async () => {
  const stop = new AbortController()
  let calls = 0
  const { quotas } = setUp({ getPlan: () => (++calls === 2 && stop.abort('gone'), 'free') })
  const options = { idempotencyKey: 'job', signal: stop.signal }
  await quotas.consume(tenant, 'tokens', 3, options)
  await expect(quotas.consume(tenant, 'tokens', 3, options)).rejects.toBe('gone')
  expect(await quotas.getUsage(tenant, 'tokens')).toBe(3)
})

test('a fake’s clock brings room, ends waits and sits out a block', async () => {
  const { quotas } = setUp()
  using fake = quotas.fake()
  await quotas.consume(tenant, 'login')
  await quotas.reserve(tenant, { jobs: 1 }, { lease: '1 day' })
  const admitted = quotas.consume(tenant, 'login', 1, { wait: '1 hour' })
  const refused = quotas.reserve(tenant, { jobs: 1 }, { wait: '1 hour' })
  await nextTurn()
  fake.advance('1 hour')
  await Promise.all([admitted, expect(refused).rejects.toMatchObject(REFUSED)])
  expect(fake.decisions).toHaveLength(4)

  await expect(quotas.consume(tenant, 'login')).rejects.toMatchObject(REFUSED)
  const blocked = quotas.consume(tenant, 'login', 1, { wait: '10 years' })
  await nextTurn()
  fake.advance('2 hours')
  expect(await blocked).toBe(1)
})

test('in an outage, fail-closed waiters get a 503 and fail-open ones wait on the local count', async () => {
  const { quotas, events } = setUp()
  using fake = quotas.fake()
  await quotas.reserve(tenant, { strict: 1 })
  const held = await quotas.reserve(tenant, { jobs: 1 })
  const closed = [1, 2, 3].map(() =>
    quotas.reserve(tenant, { strict: 1 }, LONG).catch((e: any) => e.status)
  )
  let isAdmitted = false
  const open = quotas.reserve(tenant, { jobs: 1 }, LONG).then(() => (isAdmitted = true))
  await nextTurn()
  fake.startOutage()
  expect(await Promise.all(closed)).toEqual([503, 503, 503])
  expect(isAdmitted).toBe(false)
  expect(events.filter((event) => event instanceof DependencyDegraded)).toHaveLength(3)
  await held.release()
  await open
})

test.each(['the service', 'a fake'])('the end of %s ends the waits', async (what) => {
  const { quotas, components } = setUp()
  if (what === 'a fake') quotas.fake()
  await quotas.reserve(tenant, { jobs: 1 })
  const waiting = quotas.reserve(tenant, { jobs: 1 }, { wait: '1 year' })
  await nextTurn()
  const ending = what === 'a fake' ? quotas.restore() : components.close()
  await Promise.all([ending, expect(waiting).rejects.toMatchObject(REFUSED)])
})

test('a call that finds the line full does not wait, and one signal serves all', async () => {
  const { quotas } = setUp()
  await quotas.reserve(tenant, { jobs: 1 })
  const stop = new AbortController()
  const reserve = () => quotas.reserve(tenant, { jobs: 1 }, { ...LONG, signal: stop.signal })
  const all = Promise.all(Array.from({ length: MOST_IN_LINE }, () => reserve().catch(String)))
  await expect(reserve()).rejects.toMatchObject(REFUSED)
  expect(getEventListeners(stop.signal, 'abort')).toHaveLength(1)
  stop.abort('gone')
  expect(new Set(await all)).toEqual(new Set(['gone']))
})

test('hooks run in their caller’s async context, and timers in nobody’s', async () => {
  const storage = new AsyncLocalStorage<string>()
  const mixedUp: unknown[] = []
  const getPlan = ({ caller }: any) => (
    storage.getStore() !== caller && mixedUp.push(caller),
    'free'
  )
  const { quotas, attempts } = setUp({ getPlan })
  const hook = createHook({
    init: (_id, type) => void (type === 'Timeout' && storage.getStore() && mixedUp.push(type)),
  }).enable()
  onTestFinished(() => void hook.disable())

  const held = await quotas.reserve(tenant, { jobs: 1 })
  const all = ['ann', 'bob'].map((caller) =>
    storage.run(caller, () =>
      quotas.withReservation({ ...tenant, caller }, { jobs: 1 }, () => {}, LONG)
    )
  )
  await attempts(2)
  await held.release()
  await Promise.all(all)
  expect(mixedUp).toEqual([])
})
