// For a store of the app's own: load the keys, apply each operation, and save what changed.
export { applyOperation } from './core/counters/apply_operation.js'
export { keysOf } from './core/counters/keys_of.js'
export type { Records, Stored } from './core/counters/state.js'
export type * from './core/operations.js'
export type * from './format1/types.js'
export type * from './stores/contract.js'
export { MemoryStore } from './stores/memory/store.js'
