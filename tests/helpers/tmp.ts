import { randomUUID } from 'node:crypto'
import { rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const root = join(tmpdir(), `quotas-${randomUUID()}`)
process.once('exit', () => rmSync(root, { recursive: true, force: true }))

/** An app's tmp folder. It is not created, as in a fresh checkout. */
export const freshTmp = () => join(root, randomUUID())
