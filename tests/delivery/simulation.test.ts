import { fork } from 'node:child_process'
import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { has } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { MINUTE, stripeScene } from './scene.js'
import { audit, simulate } from './simulation.js'

const SEEDS = (process.env.DELIVERY_SEEDS ?? '1').split(' ').map(Number)

onStores([has('initdb') ? 'postgres' : 'sqlite'], (backend) => {
  test.each(SEEDS)(
    'each invoice equals the export, but for what is listed: seed %i',
    async (seed) => {
      const result = await simulate(backend.server.config, seed, 80)
      expect(audit(result)).toEqual([])

      const { kills, mock, setAside } = result
      for (const count of Object.values(kills)) expect(count).toBeGreaterThan(3)
      expect(mock.events.some(({ value }) => value < 0)).toBe(true)
      expect(setAside.some(({ cause }) => cause === 'late')).toBe(true)
      // Setting everything aside would pass the audit too.
      expect(setAside.length).toBeLessThan(mock.events.length / 2)
    }
  )

  test('control: trusting identifiers for ever and ignoring invoices fails the audit', async () => {
    const flaw = { remembersFor: undefined, lateAfter: undefined }
    const problems = new Set(audit(await simulate(backend.server.config, 1, 10, flaw)))
    expect([...problems]).toEqual(
      expect.arrayContaining(['billed twice', 'billed too much', 'billed too little'])
    )
  })

  test('a process that gets SIGKILL while Stripe takes its event bills it once', async () => {
    const { quotas, team, ledger, mock, port, after, values } = await stripeScene(
      backend.server.config
    )
    await quotas.track(team, 'tokens', 130)
    await ledger.flush()
    const args = [JSON.stringify([backend.server.config, port, team])]
    const child = fork(new URL('worker.ts', import.meta.url), args, {
      execArgv: ['--import=@poppinss/ts-exec'],
    })
    onTestFinished(() => void child.kill('SIGKILL'))
    mock.fault = () => void child.kill('SIGKILL')
    expect(await once(child, 'exit')).toEqual([null, 'SIGKILL'])
    expect(await after(5 * MINUTE)).toMatchObject({ sent: 1 })
    expect([mock.calls, values()]).toEqual([2, [30]])
  })
})
