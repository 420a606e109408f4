import { AsyncLocalStorage } from 'node:async_hooks'

/**
 * Runs `work` in the async context of the app's boot. A timer or socket keeps the context that it
 * was started in, so one started in a request would hold on to it, and log and trace in its name.
 */
export const detached: <T>(work: () => T) => T = AsyncLocalStorage.snapshot()
