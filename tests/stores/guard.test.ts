import { describe, test } from 'vitest'
import { guardStore } from '../../src/stores/guard.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { storeContract } from '../../src/testing/main.js'

describe('the guard accepts every result of a sound store', () => {
  storeContract(test, (now) => guardStore(new MemoryStore(now)))
})
