import { fork } from 'node:child_process'
import { once } from 'node:events'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { migrate } from '../helpers/migrate.js'
import { has, startCluster, startRedis, startSqlite } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { countRows, type Options } from '../ledger/setup.js'
import { findChange, runMove, withApp } from './scene.js'
import { END, goOn, look, tell } from './story.js'

async function killMove(from: Options, to: Options, step: string) {
  const child = fork(new URL('worker.ts', import.meta.url), [JSON.stringify([from, to, step])], {
    execArgv: ['--import=@poppinss/ts-exec'],
  })
  onTestFinished(() => void child.kill('SIGKILL'))
  expect(await once(child, 'exit')).toEqual([null, 'SIGKILL'])
}

/** What an app sees that never moves. */
let unmoved: unknown
beforeAll(async () => {
  const { config, stop } = await startSqlite()
  await migrate(config)
  const ids = await withApp({ store: config, sql: config }, tell)
  const options = { store: config, sql: config, clock: { time: END } }
  unmoved = await withApp(options, (app) => goOn(app, ids))
  await stop()
})

describe.skipIf(!has('redis-server'))('a move each way', () => {
  onStores(['sqlite', 'postgres', 'mysql'], (backend) => {
    test('changes no status and no export, though it is killed halfway', async () => {
      const server = await (backend.name === 'postgres' ? startCluster() : startRedis())
      onTestFinished(async () => void (await server.stop()))
      const sql = backend.server.config
      const clock = { time: END }
      const [database, redis] = [sql, server.config].map((store) => ({ store, sql, clock }))
      const [ids, before] = await withApp(
        { store: sql, sql },
        async (app) => [await tell(app), await look(app)] as const
      )

      // The third move finds the first one's data in Redis, and the story ends on each kind of store.
      const stops = [database, redis, database, ...(backend.name === 'mysql' ? [] : [redis])]
      const kills = { sqlite: ['copying', 'copying'], postgres: ['backing up'] }[backend.name] ?? []
      for (const [index, to] of stops.slice(1).entries()) {
        const from = stops[index]
        if (kills[index]) await killMove(from, to, kills[index])
        expect(await findChange(to)).toContain('node ace quotas:move --from=')

        expect(await runMove(from, to)).toMatchObject({ held: expect.toSatisfy((n) => n > 3) })
        expect(await runMove(from, to)).toBeUndefined()
        expect(await findChange(to)).toBeUndefined()
        expect(await withApp(to, look)).toEqual(before)
        expect((await countRows(sql, 'quota_backups')) > 0).toBe(to === redis)
      }
      expect(await withApp(stops.at(-1)!, (app) => goOn(app, ids))).toEqual(unmoved)
    })
  })
})
