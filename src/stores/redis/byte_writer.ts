/** Little-endian bytes, in a buffer that grows as needed. */
export class ByteWriter {
  #buffer: Buffer
  #view: DataView
  #length = 0

  constructor(capacity: number) {
    this.#buffer = Buffer.allocUnsafe(capacity)
    this.#view = new DataView(this.#buffer.buffer, this.#buffer.byteOffset, capacity)
  }

  get length(): number {
    return this.#length
  }

  get bytes(): Buffer {
    return this.#buffer.subarray(0, this.#length)
  }

  /** Starts again in the same buffer, over the bytes that it has given out. */
  clear(): this {
    this.#length = 0
    return this
  }

  /** `B` in Lua. */
  byte(value: number): this {
    const offset = this.#take(1)
    this.#view.setUint8(offset, value)
    return this
  }

  /** `H` in Lua. */
  index(value: number): this {
    const offset = this.#take(2)
    this.#view.setUint16(offset, value, true)
    return this
  }

  /** `d` in Lua. */
  number(value: number): this {
    const offset = this.#take(8)
    this.#view.setFloat64(offset, value, true)
    return this
  }

  /** `I3`, `I4` or `i6` in Lua. It must not be negative. */
  integer(value: number, size: number): this {
    const offset = this.#take(size)
    this.#buffer.writeUIntLE(value, offset, size)
    return this
  }

  /** `c0` in Lua. */
  raw(bytes: Uint8Array): this {
    const offset = this.#take(bytes.length)
    this.#buffer.set(bytes, offset)
    return this
  }

  /** `I4c0` in Lua. */
  text(value: string = ''): this {
    const offset = this.#take(4 + 3 * value.length)
    const length = value ? this.#buffer.write(value, offset + 4) : 0
    this.#view.setUint32(offset, length, true)
    this.#length = offset + 4 + length
    return this
  }

  /** `I4c0` in Lua, with these texts as its content. */
  texts(...values: string[]): this {
    const offset = this.#take(4)
    for (const value of values) this.text(value)
    this.#view.setUint32(offset, this.#length - offset - 4, true)
    return this
  }

  #take(size: number): number {
    const offset = this.#length
    this.#length += size
    if (this.#length > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(2 * this.#length)
      this.#buffer.copy(larger, 0, 0, offset)
      this.#buffer = larger
      this.#view = new DataView(larger.buffer, larger.byteOffset, larger.length)
    }
    return offset
  }
}
