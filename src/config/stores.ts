import type { RedisService } from '@adonisjs/redis/types'
import { invalidConfig, listOf } from '../errors.js'
import { MemoryStore } from '../stores/memory/store.js'
import type { ConnectionConfig } from '../stores/redis/connection.js'
import type { StoreFactory } from '../types.js'
import { requireLucid } from './require_lucid.js'
import { Section } from './section.js'

/** Where usage is counted. Each store loads its driver only if it is chosen. */
export const stores = {
  /** On a connection of `config/redis.ts`, the default one unless named. */
  redis(options: { connection?: string; prefix?: string } = {}): StoreFactory {
    return {
      dependency: 'redis',
      async create(app, { timeout }) {
        const section = new Section(options, 'store', ['connection', 'prefix'])
        const prefix = section.read('prefix', 'a name with no spaces or braces', (value) =>
          typeof value === 'string' && /^[^\s{}]+$/.test(value) ? value : undefined
        )
        if (!app.container.hasBinding('redis')) {
          throw invalidConfig(
            'store',
            'the app has no Redis. Run "node ace add @adonisjs/redis" for stores.redis(), or ' +
              'choose stores.database() or, for one process that may forget, stores.memory()'
          )
        }

        const { managerConfig } = (await app.container.make('redis')) as RedisService
        const connections: Record<string, ConnectionConfig> = managerConfig.connections
        const name = section.text('connection') ?? String(managerConfig.connection)
        if (!Object.hasOwn(connections, name)) {
          throw section.error('connection', `give one of ${listOf(Object.keys(connections))}`)
        }
        const { RedisStore } = await import('../stores/redis/store.js')
        return RedisStore.create(connections[name], { prefix, timeout })
      },
    }
  },

  /** On a connection of `config/database.ts`, the default one unless named. */
  database(options: { connection?: string } = {}): StoreFactory {
    return {
      dependency: 'database',
      async create(app, settings) {
        const name = new Section(options, 'store', ['connection']).text('connection')
        requireLucid(app, 'store')
        const { connectionConfigOf } = await import('../sql/database.js')
        const { DatabaseStore } = await import('../stores/database/store.js')
        return new DatabaseStore(connectionConfigOf(app, name, 'store'), settings)
      },
    }
  },

  /** In this process alone. Usage is lost when it ends. */
  memory(): StoreFactory {
    return { dependency: 'memory', create: async (_app, { now }) => new MemoryStore(now) }
  },
}
