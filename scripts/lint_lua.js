// Runs luacheck on every Lua file. Files that `--#include` joins into one script share a scope, so
// each declares in its header what it uses from the others and what it offers them:
//
//   -- Takes: names (pack, NEVER), request (now)
//   -- Gives: write
//
// luacheck sees each file alone, with its takes as locals and its gives as return values.
import { spawnSync } from 'node:child_process'
import { globSync, readFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'

const INCLUDE = /^ *--#include (\w+)/gm
const words = (text = '') => text.match(/\w+/g) ?? []
const header = (source, label) => new RegExp(`^-- ${label}:(.*(\n--   .*)*)`, 'm').exec(source)?.[1]

function parse(path) {
  const source = readFileSync(path, 'utf8')
  const all = (pattern, text = source) => [...text.matchAll(pattern)]
  const takes = all(/(\w+)[\s-]+\(([^)]*)\)/g, header(source, 'Takes') ?? '')
  return {
    path,
    source,
    name: basename(path, '.lua'),
    takes: takes.flatMap(([, from, names]) => words(names).map((name) => ({ from, name }))),
    gives: words(header(source, 'Gives')),
    includes: all(INCLUDE).map(([, name]) => join(dirname(path), `${name}.lua`)),
    locals: all(/^local (?:function )?([\w,\s]+?) *(?:[=(]|--|(?<!,)$)/gm).flatMap(([, names]) =>
      words(names)
    ),
  }
}

const files = new Map(globSync('src/**/*.lua').map((path) => [path, parse(path)]))
const included = (file) => file.includes.map((path) => files.get(path) ?? parse(path))

function fail(file, message) {
  console.error(`${file.path}: ${message}`)
  process.exitCode = 1
}

/** Checks each take against the files included before it. Returns all the files that it visited. */
function checkTakes(file, earlier) {
  const inner = included(file)
  for (const { from, name } of file.takes) {
    const giver = [...earlier, ...inner].find((other) => other.name === from)
    if (!giver?.gives.includes(name)) fail(file, `no earlier ${from}.lua gives '${name}'`)
  }
  return [file, ...inner.flatMap((one, i) => checkTakes(one, [...earlier, ...inner.slice(0, i)]))]
}

/** The declarations replace comments, so line numbers stay the same. */
function luacheck(file, foreignNames) {
  const inner = included(file).map(({ name }) => name)
  const declare = (wanted) => {
    const names = file.takes.filter(({ from }) => wanted(from)).map(({ name }) => name)
    return names.length > 0 ? `local ${names} = ARGV() -- luacheck: no max line length` : ''
  }
  const input = file.source
    .replace(/^-- Takes:.*/m, () => declare((from) => !inner.includes(from)))
    .replace(INCLUDE, (_, name) => declare((from) => from === name))
    .concat(file.gives.length > 0 ? `return ${file.gives.join(',\n')}` : '')
  const args = [
    '-',
    '--filename',
    file.path,
    '--formatter',
    'plain',
    '--not-globals',
    ...foreignNames,
  ]
  const { status, error } = spawnSync('luacheck', args, { input, stdio: ['pipe', 1, 2] })
  if (error) throw new Error('Install luacheck (lua-check on Debian)', { cause: error })
  if (status !== 0) process.exitCode = 1
}

for (const root of files.values()) {
  if ([...files.values()].some(({ includes }) => includes.includes(root.path))) continue
  const script = [...new Set(checkTakes(root, []))]
  for (const file of script) {
    const others = script.filter((other) => other !== file)
    const foreignNames = others.flatMap(({ locals }) => locals)
    const taken = [...files.values()].flatMap(({ takes }) =>
      takes.filter(({ from }) => from === file.name).map(({ name }) => name)
    )
    for (const name of file.locals) {
      if (foreignNames.includes(name)) fail(file, `another file also defines '${name}'`)
    }
    for (const name of file.gives) {
      if (!file.locals.includes(name)) fail(file, `gives '${name}', but does not define it`)
      if (!taken.includes(name)) fail(file, `gives '${name}', but no file takes it`)
    }
    luacheck(file, foreignNames)
  }
}
