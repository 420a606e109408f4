import type { KeyScan } from '../contract.js'
import type { MemoryRecords } from './records.js'

const KEYS_PER_PAGE = 500

export class MemoryScan implements KeyScan {
  #records: MemoryRecords

  constructor(records: MemoryRecords) {
    this.#records = records
  }

  async *keys(_partition: number, containing: string = ''): AsyncIterable<string[]> {
    const page: string[] = []
    for (const key of this.#records.keys()) {
      if (key.includes(containing) && page.push(key) === KEYS_PER_PAGE) yield page.splice(0)
    }
    if (page.length > 0) yield page
  }

  async delete(_partition: number, keys: string[]): Promise<void> {
    for (const key of keys) {
      const [namespace, name] = this.#records.locate(key)
      namespace.delete(name)
    }
  }
}
