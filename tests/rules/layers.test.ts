import { ESLint } from 'eslint'
import { expect, test } from 'vitest'

const eslint = new ESLint()

async function violations(filePath: string, source: string) {
  const [{ messages }] = await eslint.lintText(`${source}\n`, { filePath })
  return messages.filter(({ ruleId }) => ruleId === 'import-x/no-restricted-paths').length
}

test.each([
  ['src/client/batcher.ts', "import { digest } from '../core/keys.js'", 0],
  ['src/client/batcher.ts', "import { Plans } from '../plans/plans.js'", 1],
  ['src/client/batcher.ts', "import { Admission } from '../usage/admission.js'", 1],
  ['src/core/keys.ts', "import type { Plan } from '../plans/plans.js'", 1],
  ['src/ledger/rows.ts', "import { Monitor } from '../monitoring/monitor.js'", 1],
  ['src/stores/contract.ts', "await import('../format1/redis.js')", 1],
  ['src/usage/audit.ts', "export type * from '../types.js'", 1],
])('in %s, `%s` breaks the layers %i times', async (file, source, count) => {
  expect(await violations(file, source)).toBe(count)
})
