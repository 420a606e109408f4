// Compiles the package into build/, with the files that tsc does not copy.
import { execFileSync } from 'node:child_process'
import { cpSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'

// A tarball must not carry the output of sources that are gone.
if (['pack', 'publish'].includes(process.env.npm_command)) {
  rmSync('build', { recursive: true, force: true })
}

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc')
execFileSync(process.execPath, [tsc], { stdio: 'inherit' })
cpSync('stubs', 'build/stubs', { recursive: true, filter: (path) => !path.endsWith('.ts') })
cpSync('src/stores/redis/lua', 'build/src/stores/redis/lua', { recursive: true })
cpSync('src/format1/redis.lua', 'build/src/format1/redis.lua')
cpSync('src/admin/openapi.yaml', 'build/openapi.yaml')
await import('../dashboard/build.js')
