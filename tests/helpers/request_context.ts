import { AsyncLocalStorage, createHook } from 'node:async_hooks'
import { onTestFinished } from 'vitest'

/** Lists the sockets, intervals and unref'd timers that start in a request's async context. */
export function watchRequests() {
  const storage = new AsyncLocalStorage<true>()
  const started: { type: string; resource: any; stack: string }[] = []
  const hook = createHook({
    init(_id, type, _trigger, resource) {
      if (!['Timeout', 'TCPWRAP'].includes(type) || !storage.getStore()) return
      started.push({ type, resource, stack: new Error(type).stack! })
    },
  }).enable()
  onTestFinished(() => void hook.disable())

  return {
    inRequest: <T>(work: () => T) => storage.run(true, work),
    lasting: () =>
      started
        .filter(
          ({ type, resource }) => type !== 'Timeout' || resource._repeat || !resource.hasRef()
        )
        .map(({ stack }) => stack),
  }
}
