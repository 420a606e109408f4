import { hash } from 'node:crypto'
import { readFileSync } from 'node:fs'

export type Script = { source: string; sha: string }

function read(...names: string[]): string {
  return names.map((name) => readFileSync(new URL(`lua/${name}.lua`, import.meta.url))).join('\n')
}

export function script(...parts: string[]): Script {
  const source = parts.join('\n')
  return { source, sha: hash('sha1', source) }
}

/**
 * The shebang makes Redis refuse it up front when it cannot write, never halfway. Each outer local
 * that a function uses costs an allocation on every run, so `load_operations` has its own names.
 */
export const BATCH_SCRIPT = script(
  '#!lua',
  read('names', 'request', 'reply', 'storage', 'journal'),
  'local full',
  'local function load_operations()',
  read('names', 'meters', 'records', 'holds', 'credits', 'periods', 'counter'),
  read('charges', 'corrections', 'operations', 'calls'),
  'end',
  read('shortcut', 'batch', 'commit')
)

/** Draining the journal gives memory back, so it has to work on a full server. */
export const SEGMENTS_SCRIPT = script('#!lua flags=allow-oom', read('segments'))
