import { mkdir, readFile, readdir, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Bundle } from './bundle.js'
import type { SpoolPlace } from './spool.js'

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT' && error.code !== 'ENOTDIR') throw error
}

/** A file for each bundle, named by its id. */
export class FileSpool implements SpoolPlace {
  readonly folder: string

  constructor(folder: string) {
    this.folder = folder
  }

  async save({ id, bytes }: Bundle): Promise<void> {
    const path = join(this.folder, id)
    await mkdir(this.folder, { recursive: true })
    // No reader sees half of a bundle, even after a kill.
    await writeFile(`${path}.part`, bytes, { flush: true })
    await rename(`${path}.part`, path)
  }

  load(id: string): Promise<Buffer | undefined> {
    return readFile(join(this.folder, id)).catch(unlessMissing)
  }

  remove(id: string): Promise<void> {
    return rm(join(this.folder, id), { force: true })
  }

  async list(): Promise<string[]> {
    return (await readdir(this.folder).catch(unlessMissing)) ?? []
  }
}
