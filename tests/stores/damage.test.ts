import { expect, test } from 'vitest'
import { SHARD_TAGS, shardFor } from '../../src/core/keys.js'
import { onStores } from '../helpers/stores.js'
import { start } from '../ledger/scenes.js'
import { newTenant, withKnex } from '../ledger/setup.js'

const KEYS = { counter: 'cp:tokens:', balance: 'ac:tokens:', marker: 'i:track:' }

onStores(['redis', 'postgres', 'sqlite'], (backend) => {
  const cases = Object.entries(KEYS).flatMap(([kind, keyStart]) =>
    ['oops', 'a much longer text, which is no value of this package'].map((text) => [
      kind,
      text,
      keyStart,
    ])
  )
  test.each(cases)('a damaged %s (%s) fails only its own calls', async (kind, text, keyStart) => {
    const { config } = backend.server
    const { quotas } = await start({ store: config })
    const [victim, ...others] = Array.from({ length: 51 }, () => newTenant())
    const track = (tenant: object) =>
      quotas.track(tenant as never, 'tokens', 1, { idempotencyKey: 'k' })
    await quotas.grant(victim, 'tokens', 5, { id: 'pack' })
    await (kind === 'marker' ? track(victim) : quotas.track(victim, 'tokens'))

    const key =
      SHARD_TAGS[shardFor(victim.id)] + keyStart + victim.id + (kind === 'marker' ? ':k' : '')
    if (backend.name === 'redis') await backend.server.call('set', `quotas:2:${key}`, text, 'xx')
    else
      await withKnex(config, (db) =>
        db('quota_records').where({ id: key }).update({ content: text })
      )

    const results = await Promise.allSettled(
      [...others.slice(25), victim, ...others.slice(0, 25)].map(track)
    )
    const [failed] = results.splice(25, 1)
    expect(failed).toMatchObject({ reason: { status: 500, message: expect.stringContaining(key) } })
    expect(results).toEqual(Array(50).fill({ status: 'fulfilled', value: 1 }))
  })
})
