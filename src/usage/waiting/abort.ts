const listeners = new WeakMap<AbortSignal, Set<() => void>>()

/**
 * Calls `listener` on abort, until the returned function is called. A signal gets one real listener,
 * since Node warns of a leak when many calls share it.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const all = listeners.get(signal) ?? listenTo(signal)
  all.add(listener)
  return () => void all.delete(listener)
}

function listenTo(signal: AbortSignal): Set<() => void> {
  const all = new Set<() => void>()
  listeners.set(signal, all)
  signal.addEventListener('abort', () => all.forEach((listener) => listener()), { once: true })
  return all
}
