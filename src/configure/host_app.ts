import { existsSync, readFileSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import type { ApplicationService } from '@adonisjs/core/types'

/** Empty if there is no such file. */
export function readText(path: string): string {
  return existsSync(path) ? readFileSync(path, 'utf8') : ''
}

/** Blanks the lines that are comments. Every other character keeps its position. */
export function withoutComments(source: string): string {
  return source.replace(/^[ \t]*(\/\/.*|\/\*[^]*?\*\/)/gm, (comment) => comment.replace(/./g, ' '))
}

/** Inspects the app's source files, because `configure` runs before the app boots. */
export class HostApp {
  #app: ApplicationService

  constructor(app: ApplicationService) {
    this.#app = app
  }

  /** Whether the package is configured, and not merely installed. */
  uses(name: string): boolean {
    return this.#code(this.#app.makePath('adonisrc.ts')).includes(`${name}/`)
  }

  /** The import path of the model that the app's auth guards load. */
  userModel(): string | undefined {
    if (!this.uses('@adonisjs/auth')) return
    const config = this.#code(this.#app.configPath('auth.ts'))
    const models = [...config.matchAll(/model:\s*\(\)\s*=>\s*import\(\s*['"]([^'"]+)['"]/g)]
    const paths = new Set(models.map(([, path]) => path))
    return paths.size === 1 ? [...paths][0] : undefined
  }

  /** The drivers in `config/database.ts`: all, and those that the default connection may have. */
  databaseClients(): { all: string[]; preferred: string[] } {
    const config = this.#code(this.#app.configPath('database.ts'))
    const clientsIn = (code: string): string[] =>
      Array.from(code.matchAll(/\bclient:\s*['"]([\w-]+)['"]/g), ([, client]) => client)
    const all = clientsIn(config)
    const name = /\bconnection:\s*['"]([\w-]+)['"]/.exec(config)?.[1]
    const at = name ? config.search(new RegExp(`[\\s{,'"]${name}['"]?:\\s*\\{`)) : -1
    return { all, preferred: at < 0 ? all : clientsIn(config.slice(at)).slice(0, 1) }
  }

  hasTenantMethod(): boolean {
    const folders = [this.#app.providersPath(), this.#app.startPath(), this.#app.makePath('app')]
    return this.#mentions(folders, /Request\.(macro\(\s*['"]tenant['"]|prototype\.tenant\b)/)
  }

  hasAdminRoutes(): boolean {
    return this.#mentions([this.#app.startPath()], /\bmultitenancyAdminRoutes\(/)
  }

  /** By content, so that a migration that was renamed or moved still counts. */
  hasMigration(tables: string): boolean {
    const folders = [this.#app.migrationsPath(), this.#app.makePath('database')]
    return this.#mentions(folders, new RegExp(`\\b${tables}\\.create\\(`))
  }

  #code(path: string): string {
    return withoutComments(readText(path))
  }

  #mentions(folders: string[], pattern: RegExp): boolean {
    return folders.filter(existsSync).some((folder) =>
      readdirSync(folder, { recursive: true, encoding: 'utf8' })
        .filter((file) => /\.[jt]s$/.test(file))
        .some((file) => pattern.test(this.#code(join(folder, file))))
    )
  }
}
