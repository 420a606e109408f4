import { configPkg } from '@adonisjs/eslint-config'
import { createTypeScriptImportResolver } from 'eslint-import-resolver-typescript'
import { importX } from 'eslint-plugin-import-x'

/** A folder imports only from the lines above its own, types included. See docs/architecture.md. */
const LAYERS = [
  ['src/core'],
  ['src/stores'],
  ['src/client'],
  ['src/plans'],
  ['src/usage'],
  ['src/ledger', 'src/monitoring', 'src/overrides'],
  ['src/delivery'],
  ['src/erasure', 'src/format1'],
  ['src/moving'],
  ['src/service'],
  ['src/config', 'src/http'],
  ['src/admin', 'src/configure', 'src/testing'],
  ['commands', 'middleware', 'providers', 'services', 'src/stores.ts', 'src/types.ts'],
]

const zones = LAYERS.flatMap((layer, index) =>
  layer.map((target) => ({
    target,
    from: LAYERS.slice(index)
      .flat()
      .filter((folder) => folder !== target),
    message: 'Layers import one way: see LAYERS in eslint.config.js.',
  }))
)

export default configPkg(
  { ignores: ['.tools/**', '**/.adonisjs/**', '**/build/**', '**/tmp/**', 'coverage/**'] },
  {
    rules: {
      '@unicorn/no-await-expression-member': 'off',
      // An indexed loop allocates nothing, which counts on the path of every decision.
      '@unicorn/no-for-loop': 'off',
    },
  },
  {
    files: ['{src,commands,middleware,providers,services}/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: { 'import-x/resolver-next': [createTypeScriptImportResolver()] },
    rules: {
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones }],
    },
  }
)
