import { ChaCha20Poly1305 } from '@adonisjs/core/encryption/drivers/chacha20_poly1305'
import { EncryptionFactory } from '@adonisjs/core/factories/encryption'
import { expect, test } from 'vitest'
import { findSigner } from '../../src/config/signer.js'
import { digest } from '../../src/core/keys.js'
import { redisCall } from '../helpers/servers.js'
import { JANUARY, MONTHLY, at, grant, play, shows, use } from './scene.js'
import type { Scene, Site, Start } from './scene.js'

const encode = (value: unknown) => Buffer.from(JSON.stringify(value)).toString('base64url')

function partsOf(id: string) {
  const [body, signature] = id.slice(4).split('.')
  const payload = JSON.parse(Buffer.from(body, 'base64url').toString())
  return { prefix: id.slice(0, 4), body, signature, payload }
}

/** An id as release 0.1 wrote them, with a checksum and no signature. */
function unsigned(id: string, scene: Scene) {
  const [amount, held] = id.startsWith('qd') ? [40, 0] : [0, 40]
  const line = [['calls', '', amount, held, 100], scene.now(), 0, [], 40]
  const body = encode([partsOf(id).payload.message[0], scene.tenant().id, null, [line]])
  return `${id.slice(0, 2)}1_${body}${digest(body).slice(0, 8)}`
}

const FORGERIES: Record<string, (id: string, scene: Scene) => string> = {
  'a changed signature': (id) => id.slice(0, -5) + (id.at(-5) === 'A' ? 'B' : 'A') + id.slice(-4),
  'its end cut off': (id) => id.slice(0, -1),
  'no signature': (id) => id.split('.')[0],
  'a changed amount'(id) {
    const { prefix, signature, payload } = partsOf(id)
    payload.message[3][0][0][2] = 90
    return `${prefix}${encode(payload)}.${signature}`
  },
  'the signature of another key'(id) {
    const { prefix, payload } = partsOf(id)
    const encryption = new EncryptionFactory({
      driver: (key) => new ChaCha20Poly1305({ id: 'other', key }),
      keys: ['the key of another app, long enough'],
    }).create()
    return prefix + findSigner(encryption).sign(payload.message, undefined, prefix)
  },
  'the unsigned format': unsigned,
}

export function ids(start: Start, site: Site) {
  test('an id that the app did not sign is refused, and changes nothing', async () => {
    const scene = await start(MONTHLY)
    const { quotas } = scene
    await scene.use(10)
    const [decision, reservation] = [await scene.attempt(40), await scene.hold(40)]

    const refuses = (call: Promise<unknown>, name: string) =>
      expect(call, name).rejects.toMatchObject({ code: 'E_INVALID_QUOTA_ARGUMENT' })
    for (const [name, forge] of Object.entries(FORGERIES)) {
      const id = forge(reservation.id, scene)
      await refuses(quotas.refund(forge(decision.id, scene)), name)
      await refuses(quotas.commit(id), name)
      await refuses(quotas.release(id), name)
      await refuses(quotas.extend(id, '1 hour'), name)
    }
    await refuses(quotas.refund(reservation.id.replace('qr', 'qd')), 'a reservation as a decision')
    await refuses(quotas.commit(decision.id.replace('qd', 'qr')), 'a decision as a reservation')
    await play(scene, [shows({ used: 50, held: 40 })])

    const other = await scene.deploy(MONTHLY)
    expect(await other.quotas.refund(decision.id)).toBe(true)
    expect(await other.quotas.commit(reservation.id, { calls: 5 })).toBe(true)
    expect(await scene.bill()).toEqual([[JANUARY, 15, 15, 0, 0]])
  })

  test('credits outlive a counter that has expired', async () => {
    const scene = await start(MONTHLY)
    await play(scene, [grant(50), use(120), at('2032-06-01'), shows({ used: 0, credits: 30 })])
    await scene.use(130)
  })

  test.runIf(site.name === 'redis')(
    'a counter that was deleted comes back from the ledger',
    async () => {
      const scene = await start(MONTHLY)
      await play(scene, [grant(50), use(120)])
      const { port } = site.store
      const keys: string[] = await redisCall(port, 'keys', `*:calls:${scene.tenant().id}`)
      const counters = keys.filter((key) => !/\}a.:/.test(key))
      expect(counters).toHaveLength(1)
      await redisCall(port, 'del', counters[0])
      await play(scene, [shows({ used: 120, credits: 30 }), use(30)])
    }
  )
}
