import { hash } from 'node:crypto'
import { readFileSync } from 'node:fs'

export type Script = { source: string; sha: string }

/** Redis has no `require`, so each `--#include name` line is replaced with that file. */
function read(name: string): string {
  const source = readFileSync(new URL(`lua/${name}.lua`, import.meta.url), 'utf8')
  return source.replace(/^ *--#include (\w+)/gm, (_, included) => read(included))
}

export function script(source: string): Script {
  return { source, sha: hash('sha1', source) }
}

export const BATCH_SCRIPT = script(read('batch'))
export const SEGMENTS_SCRIPT = script(read('segments'))
export const RESTORE_SCRIPT = script(read('restore'))
export const SCAN_SCRIPT = script(read('scan'))
