import { readFileSync } from 'node:fs'
import { deniedCommands } from './refusals.js'
import { script, type Script } from './scripts.js'

const ACCESS_SCRIPT = script(readFileSync(new URL('lua/access.lua', import.meta.url), 'utf8'))

/** A script can do without a command that it runs with `pcall`. */
const CALL = /\bcall\('([A-Z]+)'/g

/** Read from the scripts, so that there is no list to keep up to date. */
export function commandsOf(scripts: Script[]): string[] {
  const called = scripts.flatMap(({ source }) => [...source.matchAll(CALL)].map(([, name]) => name))
  return [...new Set(['EVAL', ...called])].sort()
}

/** Rejects with a `StoreRefusal` unless the user may run all of these scripts' commands. */
export async function requireAccess(
  scripts: Script[],
  run: (script: Script, args: string[]) => Promise<unknown>
): Promise<void> {
  const denied = (await run(ACCESS_SCRIPT, commandsOf(scripts))) as Buffer[]
  if (denied.length > 0) throw deniedCommands(denied.map(String))
}
