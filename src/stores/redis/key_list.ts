import { SHARD_TAGS } from '../../core/keys.js'
import { BACKED_UP, NOT_BACKED_UP, backupKind } from './backups.js'

/** A namespace's keys are all of one kind, unless they belong to no tenant. */
const namespaceKinds = new Map<string, number>()

function kindOf(namespace: string, name: string): number {
  if (!namespace || name[0] === ':') return backupKind(namespace + name)
  let kind = namespaceKinds.get(namespace)
  if (kind === undefined) namespaceKinds.set(namespace, (kind = backupKind(namespace)))
  return kind
}

export function stampKey(partition: number, producer: string): string {
  return `${SHARD_TAGS[partition]}w:${producer}`
}

type Known = { namespace: string; index: number; next: Known | undefined }

/** A script's keys, without duplicates. Indexes start at 1, as in Lua, and 0 means none. */
export class KeyList {
  readonly keys: string[]
  /** Listed apart, so that the script's `MGET` can skip them. */
  readonly holds: string[] = []
  /** For each key, how the ledger backs it up. Empty if the ledger is off. */
  readonly backupKinds: number[] = []
  #byName = new Map<string, Known>()
  #holdIndexes: number[] = []

  /** `keys` are the stamp and the list of balances and, if the ledger is on, the journal's. */
  constructor(keys: string[]) {
    this.keys = keys
    if (keys.length > 2)
      this.backupKinds = keys.map((_, index) => (index < 2 ? BACKED_UP : NOT_BACKED_UP))
  }

  /** The key is `namespace` + `name`. A given key must always be split in the same place. */
  indexOf(name: string | undefined, namespace: string = ''): number {
    if (name === undefined) return 0
    const next = this.#byName.get(name)
    for (let known = next; known; known = known.next)
      if (known.namespace === namespace) return known.index
    const index = this.keys.push(namespace + name)
    if (this.backupKinds.length > 0) this.backupKinds.push(kindOf(namespace, name))
    this.#byName.set(name, { namespace, index, next })
    return index
  }

  /** The index in `holds` of the set that belongs to the balance at `index`. */
  holdsOf(index: number): number {
    return (this.#holdIndexes[index] ??= this.holds.push(`${this.keys[index - 1]}/holds`))
  }
}
