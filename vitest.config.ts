import { defineConfig } from 'vitest/config'

/** `npm run test:quick`: the rules and the client, with no server but Redis, and no booted app. */
const QUICK = {
  include: [
    'tests/{rules,billing}/*.test.ts',
    'tests/stores/{contract,model,twins}.test.ts',
    'tests/outages/buffer.test.ts',
  ],
  env: { TEST_SERVERS: 'redis-server' },
}

export default defineConfig(({ mode }) => ({
  test: {
    include: ['tests/**/*.test.ts'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    coverage: { include: ['src/**/*.ts'], reporter: ['text'] },
    ...(mode === 'quick' && QUICK),
  },
}))
