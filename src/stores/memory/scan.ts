import type { Balance } from '../../core/counters/state.js'
import type { BatchResult, KeyScan } from '../contract.js'
import type { MemoryRecords } from './records.js'

const KEYS_PER_PAGE = 500

type Producers = Map<string, { result: BatchResult | null }>

export class MemoryScan implements KeyScan {
  #records: MemoryRecords
  #producers: Producers

  constructor(records: MemoryRecords, producers: Producers) {
    this.#producers = producers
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

  async leases(_partition: number, keys: string[]): Promise<string[]> {
    return keys.flatMap((key) => {
      const [namespace, name] = this.#records.locate(key)
      return (namespace.get(name) as Balance | undefined)?.holds?.map(([, lease]) => lease) ?? []
    })
  }

  async editReplies(_partition: number, edit: (text: string) => string): Promise<void> {
    for (const { result } of this.#producers.values())
      for (const outcome of result?.outcomes ?? []) outcome.text &&= edit(outcome.text)
  }
}
