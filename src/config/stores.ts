import { configProvider } from '@adonisjs/core'
import type { ConfigProvider } from '@adonisjs/core/types'
import type { RedisService } from '@adonisjs/redis/types'
import { invalidConfig, quoteAll } from '../core/errors.js'
import { CONFIG_WORDING, Options } from '../core/options.js'
import { MemoryStore } from '../stores/memory/store.js'
import type { ConnectionConfig } from '../stores/redis/client.js'
import { requireLucid } from './require_lucid.js'
import type { StoreFactory } from './types.js'

/** Where usage is counted. Each store loads its driver only if it is chosen. */
export const stores = {
  /**
   * On a connection of `config/redis.ts`, the default one unless named.
   *
   * @example
   * store: stores.redis({ connection: 'main' })
   */
  redis(options: { connection?: string; prefix?: string } = {}): ConfigProvider<StoreFactory> {
    return configProvider.create(async (app) => {
      const section = new Options(options, ['connection', 'prefix'], CONFIG_WORDING, 'store')
      const prefix = section.read('prefix', 'a name with no spaces or braces', (value) =>
        typeof value === 'string' && /^[^\s{}]+$/.test(value) ? value : undefined
      )
      if (!app.container.hasBinding('redis')) {
        throw invalidConfig(
          'store',
          'the app has no Redis. Run "node ace add @adonisjs/redis" for stores.redis(), or ' +
            'choose stores.database() or, if one process that loses usage on exit will do, stores.memory()'
        )
      }

      const manager = (await app.container.make('redis')) as RedisService
      const { managerConfig } = manager
      const connections: Record<string, ConnectionConfig> = managerConfig.connections
      const name = section.text('connection') ?? String(managerConfig.connection)
      if (!Object.hasOwn(connections, name)) {
        throw invalidConfig('store.connection', `give one of ${quoteAll(Object.keys(connections))}`)
      }
      const { RedisStore } = await import('../stores/redis/store.js')
      const { loginSources } = await import('../stores/redis/client.js')
      const logins = loginSources(manager, name)
      return {
        dependency: 'redis',
        create: ({ timeout }) => RedisStore.create(connections[name], { prefix, timeout, logins }),
      }
    })
  },

  /**
   * On a connection of `config/database.ts`, the default one unless named.
   *
   * @example
   * store: stores.database({ connection: 'postgres' })
   */
  database(options: { connection?: string } = {}): ConfigProvider<StoreFactory> {
    return configProvider.create(async (app) => {
      const name = new Options(options, ['connection'], CONFIG_WORDING, 'store').text('connection')
      requireLucid(app, 'store')
      const { findConnectionConfig } = await import('../stores/sql/database.js')
      const { DatabaseStore } = await import('../stores/database/store.js')
      const config = findConnectionConfig(app, name, 'store')
      return { dependency: 'database', create: (settings) => new DatabaseStore(config, settings) }
    })
  },

  /**
   * In this process only. Usage is lost when it ends.
   *
   * @example
   * store: stores.memory()
   */
  memory(): ConfigProvider<StoreFactory> {
    return configProvider.create(async () => ({
      dependency: 'memory',
      create: ({ now }) => new MemoryStore(now),
    }))
  },
}
