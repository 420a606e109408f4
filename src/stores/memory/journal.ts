import { randomUUID } from 'node:crypto'
import type { Journal, LooseLines, Position, Segment } from '../contract.js'

const FINAL_PAGES_PER_SEGMENT = 50

const sizeOf = (pages: string[]): number => pages.reduce((size, page) => size + page.length, 0)

export class MemoryJournal implements Journal {
  lines: string[] = []
  /** Compacted pages that come before the lines, and the size that the last compaction left those. */
  #final: string[] = []
  #compacted = 0
  #sealed: Segment | null = null

  source(): string {
    return 'memory'
  }

  async seal(_partition: number, recorded: Position): Promise<Segment | null> {
    const sequence = recorded.sequence + 1
    if (this.#sealed) return { ...this.#sealed, sequence, isLast: false }
    let pages = this.#final.splice(0, FINAL_PAGES_PER_SEGMENT)
    const isLast = this.#final.length === 0
    if (isLast) [pages, this.lines, this.#compacted] = [pages.concat(this.lines), [], 0]
    return pages.length > 0 ? (this.#sealed = { id: randomUUID(), sequence, pages, isLast }) : null
  }

  async drop(_partition: number, segment: Segment): Promise<void> {
    if (this.#sealed?.id === segment.id) this.#sealed = null
  }

  /** Waiting until the lines have doubled keeps the total work linear. */
  async loose(): Promise<LooseLines | null> {
    const { lines } = this
    if (sizeOf(lines) <= 2 * this.#compacted) return null
    const pages = [...lines]
    const replace = async (final: string[], rest: string[]): Promise<void> => {
      if (this.lines !== lines) return
      this.#final.push(...final)
      this.#compacted = sizeOf(rest)
      this.lines = rest.concat(lines.slice(pages.length))
    }
    return { pages, replace }
  }
}
