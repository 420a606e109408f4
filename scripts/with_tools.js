// Runs a task with Node 24, the npm dependencies and the servers that it needs. Programs on PATH
// are used as they are. Missing ones come from conda-forge into .tools/, if there is a conda.
import { spawnSync } from 'node:child_process'
import { existsSync, statSync } from 'node:fs'
import { delimiter, dirname, join, resolve } from 'node:path'

/** Each program's conda-forge package, and what is skipped without it. */
const PROGRAMS = {
  'redis-server': ['redis-server', 'Redis'],
  'valkey-server': ['valkey-server', 'Valkey'],
  'initdb': ['postgresql', 'PostgreSQL'],
  'mysqld': ['mysql-server', 'MySQL'],
  'chromium': [null, 'the dashboard in a browser'],
}

const node = (...args) => ['node', '--import=@poppinss/ts-exec', ...args]
const build = ['node', 'scripts/build.js']
const [name, ...rest] = process.argv.slice(2)
const { needs = [], steps } = {
  test: {
    needs: Object.keys(PROGRAMS),
    steps: [build, ['node', 'node_modules/vitest/vitest.mjs', 'run'], node('tests/app/run.ts')],
  },
  quick: {
    needs: ['redis-server'],
    steps: [['node', 'node_modules/vitest/vitest.mjs', 'run', '--mode=quick', ...rest]],
  },
  demo: { steps: [build, node('example/bin/demo.ts')] },
  bench: {
    needs: ['redis-server', 'initdb', 'mysqld'],
    steps: [build, node('bench/main.ts', ...rest)],
  },
  chaos: {
    needs: ['redis-server', 'initdb'],
    steps: [build, node('tests/chaos/main.ts', ...rest)],
  },
  install: { needs: ['redis-server', 'initdb'], steps: [node('tests/install/main.ts', ...rest)] },
  upgrade: {
    needs: ['redis-server', 'initdb'],
    steps: [node('tests/formats/upgrade/main.ts', ...rest)],
  },
  exec: { needs: Object.keys(PROGRAMS), steps: [rest] },
}[name]

const path = process.env.PATH.split(delimiter)
const has = (program) => path.some((folder) => existsSync(join(folder, program)))

function run([command, ...args]) {
  const env = { ...process.env, PATH: path.join(delimiter) }
  return spawnSync(command, args, { stdio: 'inherit', env }).status ?? 1
}

function fromConda(program, spec) {
  const prefix = resolve('.tools', spec.split('=')[0])
  const conda = ['micromamba', 'mamba', 'conda'].find(has)
  if (conda && !existsSync(join(prefix, 'bin', program))) {
    console.log(`Installing ${spec} into .tools/`)
    run([
      conda,
      'create',
      '-y',
      '-q',
      '-p',
      prefix,
      '--override-channels',
      '-c',
      'conda-forge',
      spec,
    ])
  }
  return existsSync(join(prefix, 'bin', program)) ? [join(prefix, 'bin')] : []
}

const recent = Number.parseInt(process.versions.node) >= 24
const [nodeFolder] = recent ? [dirname(process.execPath)] : fromConda('node', 'nodejs=24')
if (!nodeFolder) {
  console.error('This needs Node 24. Install it, or install micromamba and it will be fetched.')
  process.exit(1)
}
path.unshift(nodeFolder)

const installed = statSync('node_modules/.package-lock.json', { throwIfNoEntry: false })
if (!installed && run(['npm', 'ci', '--include=dev', '--ignore-scripts']) !== 0) process.exit(1)

for (const program of needs) {
  if (!has(program) && PROGRAMS[program][0]) path.push(...fromConda(program, PROGRAMS[program][0]))
}

let status = 0
for (const step of steps) status ||= run(step)

const missing = name === 'test' ? needs.filter((program) => !has(program)) : []
for (const program of missing) {
  const [spec, what] = PROGRAMS[program]
  const how = spec
    ? `install micromamba, or put "${program}" on PATH`
    : `apt-get install ${program}`
  console.log(`Skipped the tests of ${what}. To run them: ${how}`)
}
process.exit(status || (missing.length > 0 && process.env.CI === 'true' ? 1 : 0))
