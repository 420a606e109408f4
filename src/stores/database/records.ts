import type { Records, Stored } from '../../core/counters/state.js'
import { decodeRow } from './row_content.js'

/** The rows that a batch has loaded, and its changes to them. */
export class LoadedRecords implements Records {
  readonly changes = new Map<string, Stored | undefined>()
  readonly lines: string[] = []
  #values = new Map<string, Stored | undefined>()

  constructor(rows: { id: string; content: string }[]) {
    for (const { id, content } of rows) if (content) this.#values.set(id, decodeRow(content))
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
