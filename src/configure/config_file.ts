import { writeFileSync } from 'node:fs'
import { STORES, type StoreName } from './flags.js'
import { readText, withoutComments } from './host_app.js'

export const LEDGER = `  // Keeps usage in SQL, for history, the billing export and rebuilding a lost Redis.
  ledger: {},

`

export const NO_STORE = 'app.inDev || app.inTest ? stores.memory() : undefined'

export const NO_PLANS = `    definitions: {
      // Each limit is a quota: { apiRequests: 10_000 }
      starter: { limits: {} },
    },
  },`

export const EXAMPLE_PLANS = `    definitions: {
      starter: { limits: { apiRequests: 10_000, storageMb: 5_000, uploads: 100 } },
      pro: { limits: { apiRequests: 1_000_000, storageMb: 50_000, uploads: 10_000 } },
    },
  },

  quotas: {
    apiRequests: { mode: 'rolling-day', label: 'API requests', unit: 'requests' },
    storageMb: { mode: 'snapshot' },
    uploads: { mode: 'rolling-day' },
  },`

const IMPORT = /\bdefineConfig(?:\s+as\s+(\w+))?[^}]*\}\s*from\s*['"]adonisjs-tenant-quotas['"]/

/** `config/multitenancy.ts` as it stands. Edits only add to what its author has written. */
export class ConfigFile {
  /** `foreign`: the app has the file for something else, and this package is not in it yet. */
  readonly state: 'missing' | 'foreign' | 'ours'
  #path: string
  #source: string

  constructor(path: string) {
    this.#path = path
    this.#source = readText(path)
    if (IMPORT.test(this.#code) || /\btenantQuotas\b/.test(this.#code)) this.state = 'ours'
    else this.state = this.#source ? 'foreign' : 'missing'
  }

  /** Whether the file holds nothing but this package's config, so that `--force` may replace it. */
  get isReplaceable(): boolean {
    return IMPORT.test(this.#code) && !/\btenantQuotas\b/.test(this.#code)
  }

  /** More than one where the choice depends on the environment, and none for a custom store. */
  get stores(): StoreName[] {
    const code = this.#code.replace(NO_STORE, '')
    return STORES.filter((name) => code.includes(`stores.${name}(`))
  }

  get hasLedger(): boolean {
    return /\bledger\s*[:,]/.test(this.#code.slice(this.#bodyAt))
  }

  /** `false` if the place for it cannot be found. */
  addLedger(): boolean {
    const at = this.#bodyAt
    if (at === undefined) return false
    this.#save(this.#source.slice(0, at) + LEDGER + this.#source.slice(at))
    return true
  }

  /** `false` if the app has written plans of its own. */
  addExamplePlans(): boolean {
    if (!this.#source.includes(NO_PLANS) || /\bquotas\s*[:,]/.test(this.#code)) return false
    this.#save(this.#source.replace(NO_PLANS, EXAMPLE_PLANS))
    return true
  }

  get #code(): string {
    return withoutComments(this.#source)
  }

  /** The start of the first line inside the call of this package's `defineConfig`. */
  get #bodyAt(): number | undefined {
    const imported = IMPORT.exec(this.#code)
    const opening = new RegExp(`\\b${imported?.[1] ?? 'defineConfig'}\\(\\{\\r?\\n`)
    const call = imported && opening.exec(this.#code)
    return call ? call.index + call[0].length : undefined
  }

  #save(source: string): void {
    writeFileSync(this.#path, (this.#source = source))
  }
}
