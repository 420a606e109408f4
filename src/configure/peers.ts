import type Configure from '@adonisjs/core/commands/configure'
import * as http from '@adonisjs/core/http'
import { canUseDefaultDatabase } from './databases.js'
import { STORES, type StoreName } from './flags.js'
import type { HostApp } from './host_app.js'

export const REDIS = '@adonisjs/redis'
export const LUCID = '@adonisjs/lucid'

/** The latest versions need AdonisJS 7, which is the one that has `HttpRequest`. */
const FOR_ADONIS_6: Record<string, string> = { [REDIS]: `${REDIS}@9`, [LUCID]: `${LUCID}@21` }

function inTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stdout.isTTY)
}

/** The memory store is never a default. With no terminal to ask in, no store is chosen. */
export async function pickStore(command: Configure, host: HostApp): Promise<StoreName[]> {
  if (host.uses(REDIS)) return ['redis']
  const canUseSql = canUseDefaultDatabase(host)
  if (host.uses(LUCID) && canUseSql) return ['database']
  if (!inTerminal()) return []
  const choices = STORES.filter((store) => canUseSql || store !== 'database')
  return [await command.prompt.choice('Where should usage be counted?', choices)]
}

/** Offers to add a peer that the app lacks. Returns the command to run if it is still missing. */
export async function offerPeer(command: Configure, name: string): Promise<string | undefined> {
  const spec = 'HttpRequest' in http ? name : FOR_ADONIS_6[name]
  if (inTerminal() && (await command.prompt.confirm(`Install ${name}?`, { default: true }))) {
    const codemods = await command.createCodemods()
    await codemods.installPackages([{ name: spec, isDevDependency: false }])
    // AdonisJS 6 does not say whether that worked. This fails if it did not.
    if (!(await command.kernel.exec('configure', [name])).exitCode) return
  }
  return spec === name ? `node ace add ${name}` : `npm i ${spec} && node ace configure ${name}`
}
