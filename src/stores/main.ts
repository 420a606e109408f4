// For a store of the app's own: load the keys, apply each operation, and save what changed.
export { applyOperation, keysOf } from '../counters/operations.js'
export type { KeyParts, Records, Stored } from '../counters/state.js'
export type * from '../format1/types.js'
export type * from './contract.js'
export { MemoryStore } from './memory/store.js'
