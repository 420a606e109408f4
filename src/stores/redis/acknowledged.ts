import { ByteReader } from './byte_reader.js'
import { ByteWriter } from './byte_writer.js'

const CHUNK_BYTES = 512 * 1024
const PART_BYTES = 4 * 2 ** 20

/** A batch that Redis has answered, as it was sent. */
export type AcknowledgedBatch = {
  producer: string
  sequence: number
  /** By this process's clock. */
  at: number
  keys: string[]
  request: Buffer
  reply: Buffer
  /** A byte for each operation, which is 1 if that changed anything. */
  applied: Uint8Array
}

function* readChunk(chunk: Uint8Array): Generator<AcknowledgedBatch> {
  const reader = new ByteReader(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length))
  const bytes = (): Buffer => reader.raw(reader.integer(4))
  while (reader.left > 0) {
    const [producer, sequence, at] = [reader.text(4), reader.number(), reader.number()]
    const keys = reader.text(4).split(' ')
    yield { producer, sequence, at, keys, request: bytes(), reply: bytes(), applied: bytes() }
  }
}

/**
 * One partition's acknowledged batches that are not known to be safe yet, oldest first. They are
 * kept as bytes, which cost the garbage collector nothing.
 */
export class AcknowledgedLog {
  /** For each producer, its last batch here, the chunk that has it, and whether it is this process's. */
  readonly producers = new Map<string, { sequence: number; chunk: number; isOwn: boolean }>()

  #chunks: ByteWriter[] = []
  #chunkBytes = 0
  /** The number of the first chunk. */
  #first = 0
  #open: ByteWriter | undefined
  /** Full chunks to fill again. New buffers at this rate would keep the garbage collector busy. */
  #spare: ByteWriter[] = []

  get bytes(): number {
    return this.#chunkBytes + (this.#open?.length ?? 0)
  }

  add(batch: AcknowledgedBatch, isOwn: boolean): void {
    const { producer, sequence, at, keys, request, reply, applied } = batch
    const out = (this.#open ??= new ByteWriter(4096))
    out.text(producer).number(sequence).number(at).text(keys.join(' '))
    out.integer(request.length, 4).raw(request).integer(reply.length, 4).raw(reply)
    out.integer(applied.length, 4).raw(applied)

    const chunk = this.#first + this.#chunks.length
    const last = this.producers.get(producer)
    if (!last) this.producers.set(producer, { sequence, chunk, isOwn })
    else {
      last.sequence = Math.max(last.sequence, sequence)
      last.chunk = chunk
    }
    if (out.length < CHUNK_BYTES) return
    this.#close()
    this.#open = this.#spare.pop()?.clear() ?? new ByteWriter(CHUNK_BYTES * 1.25)
  }

  /** Adds the batches of a part from another process. */
  adopt(chunk: Uint8Array): void {
    for (const batch of readChunk(chunk)) this.add(batch, false)
  }

  /** Returns a number for `release`, which stands for all that is here now. */
  mark(): number {
    this.#close()
    this.#spare = []
    return this.#first + this.#chunks.length
  }

  release(mark: number): void {
    for (; this.#first < mark; this.#first++) {
      const chunk = this.#chunks.shift()!
      this.#chunkBytes -= chunk.length
      if (chunk.length >= CHUNK_BYTES) this.#spare.push(chunk)
    }
    for (const [producer, { chunk }] of this.producers)
      if (chunk < mark) this.producers.delete(producer)
  }

  /** Releases the oldest chunk. */
  shrink(): void {
    if (this.#chunks.length === 0) this.#close()
    this.release(this.#first + Math.min(1, this.#chunks.length))
  }

  /** All of it, in as few parts as is practical, so that one process adopts a producer's batches. */
  parts(): Buffer[] {
    this.#close()
    const parts: Buffer[][] = []
    let size = Infinity
    for (const { bytes } of this.#chunks) {
      if (size >= PART_BYTES) [parts[parts.length], size] = [[], 0]
      parts.at(-1)!.push(bytes)
      size += bytes.length
    }
    return parts.map((chunks) => Buffer.concat(chunks))
  }

  *batches(): Generator<AcknowledgedBatch> {
    this.#close()
    // Copies, because a chunk can be released and filled again while its batches are being sent.
    for (const chunk of this.#chunks.map(({ bytes }) => Buffer.from(bytes))) yield* readChunk(chunk)
  }

  #close(): void {
    const open = this.#open
    this.#open = undefined
    if (!open?.length) return
    // A small chunk is copied, so that it does not keep its writer's spare room.
    const { length, bytes } = open
    this.#chunks.push(length < CHUNK_BYTES ? new ByteWriter(length).raw(bytes) : open)
    this.#chunkBytes += length
  }
}
