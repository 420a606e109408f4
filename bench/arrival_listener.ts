import { once } from 'node:events'
import { createServer, type AddressInfo } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'

/** In ms, on a clock that all of this machine's processes share. */
export const sharedNow = () => Number(process.hrtime.bigint()) / 1e6

/** Makes a call for each request on its socket. A request is the time at which it was due. */
export async function listenForArrivals(call: () => Promise<unknown>) {
  const latencies: number[] = []
  const server = createServer((socket) => {
    let rest: Buffer = Buffer.alloc(0)
    socket.on('data', (chunk: Buffer) => {
      const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk
      let offset = 0
      for (; offset + 8 <= bytes.length; offset += 8) {
        const dueAt = bytes.readDoubleLE(offset)
        void call().then(() => latencies.push(sharedNow() - dueAt))
      }
      rest = bytes.subarray(offset)
    })
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  return {
    port: (server.address() as AddressInfo).port,
    /** Waits until that many calls have been answered. */
    async latencies(count: number) {
      while (latencies.length < count) await sleep(5)
      return latencies.splice(0)
    },
  }
}
