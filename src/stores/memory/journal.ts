import { randomUUID } from 'node:crypto'
import type { Journal, Segment } from '../contract.js'

export class MemoryJournal implements Journal {
  lines: string[] = []
  #sealed: Segment | null = null

  source(): string {
    return 'memory'
  }

  async seal(_partition: number, recorded: number): Promise<Segment | null> {
    if (this.#sealed) return { ...this.#sealed, sequence: recorded + 1, isLast: false }
    if (this.lines.length === 0) return null
    this.#sealed = { id: randomUUID(), sequence: recorded + 1, pages: this.lines, isLast: true }
    this.lines = []
    return this.#sealed
  }

  async drop(_partition: number, segment: Segment): Promise<void> {
    if (this.#sealed?.id === segment.id) this.#sealed = null
  }

  async compact(_partition: number, shrink: (text: string) => string): Promise<void> {
    if (this.lines.length > 1) this.lines = [shrink(this.lines.join('\n'))]
  }
}
