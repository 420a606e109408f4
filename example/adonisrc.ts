import { defineConfig } from '@adonisjs/core/app'

export default defineConfig({
  commands: [
    () => import('@adonisjs/core/commands'),
    () => import('@adonisjs/lucid/commands'),
    () => import('adonisjs-tenant-quotas/commands'),
  ],
  providers: [
    () => import('@adonisjs/core/providers/app_provider'),
    () => import('@adonisjs/core/providers/hash_provider'),
    () => import('@adonisjs/core/providers/vinejs_provider'),
    () => import('@adonisjs/lucid/database_provider'),
    () => import('@adonisjs/redis/redis_provider'),
    () => import('adonisjs-tenant-quotas/quotas_provider'),
  ],
  preloads: [
    () => import('./start/kernel.js'),
    { file: () => import('./start/routes.js'), environment: ['web', 'console'] },
    { file: () => import('./start/events.js'), environment: ['web'] },
  ],
})
