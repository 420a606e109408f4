import type { ApplicationService } from '@adonisjs/core/types'
import { invalidConfig } from '../core/errors.js'

/** Checked before anything imports Lucid, which is an optional peer. */
export function requireLucid(app: ApplicationService, path: string): void {
  if (app.config.has('database.connections')) return
  throw invalidConfig(path, 'this needs Lucid. Run "node ace add @adonisjs/lucid"')
}
