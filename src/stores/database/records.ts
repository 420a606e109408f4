import type { Records, Stored } from '../../core/counters/state.js'
import { decodeRow } from './row_content.js'

function readRow(content: string): Stored | undefined {
  try {
    const value = decodeRow(content)
    return typeof value.expiresAt === 'number' ? value : undefined
  } catch {
    return undefined
  }
}

/** The rows that a batch has loaded, and its changes to them. */
export class LoadedRecords implements Records {
  readonly changes = new Map<string, Stored | undefined>()
  readonly lines: string[] = []
  /** The keys of the rows that could not be read. */
  readonly damaged = new Set<string>()
  #values = new Map<string, Stored | undefined>()

  constructor(rows: { id: string; content: string }[]) {
    for (const { id, content } of rows) {
      const value = content && readRow(content)
      if (value) this.#values.set(id, value)
      else if (content) this.damaged.add(id)
    }
  }

  get(key: string): Stored | undefined {
    return this.#values.get(key)
  }

  set(key: string, value: Stored | undefined): void {
    this.#values.set(key, value)
    this.changes.set(key, value)
  }

  delete(key: string): void {
    this.set(key, undefined)
  }

  journal(line: string): void {
    this.lines.push(line)
  }
}
