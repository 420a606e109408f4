/** Reads what `ByteWriter` and Lua's `struct.pack` write. */
export class ByteReader {
  #buffer: Buffer
  #view: DataView
  #offset = 0

  constructor(buffer: Buffer) {
    this.#buffer = buffer
    this.#view = new DataView(buffer.buffer, buffer.byteOffset, buffer.length)
  }

  get left(): number {
    return this.#buffer.length - this.#offset
  }

  /** Returns the next number without consuming it. */
  peek(): number {
    return this.#view.getFloat64(this.#offset, true)
  }

  /** Adding 0 turns Lua's -0 into 0. */
  number(): number {
    return this.#view.getFloat64((this.#offset += 8) - 8, true) + 0
  }

  integer(size: number): number {
    return this.#buffer.readUIntLE((this.#offset += size) - size, size)
  }

  raw(length: number): Buffer {
    return this.#buffer.subarray(this.#offset, (this.#offset += length))
  }

  /** Reads a length of `size` bytes, then that much text. */
  text(size: number): string {
    const length = this.integer(size)
    if (length === 0) return ''
    return this.#buffer.toString('utf8', this.#offset, (this.#offset += length))
  }
}
