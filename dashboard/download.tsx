import type { ComponentChildren, VNode } from 'preact'
import { useState } from 'preact/hooks'
import { fetchFile } from './api.js'
import { Notice } from './parts.js'

/** Time for the browser to start saving the file. */
const FILE_KEPT = 60_000

/** A plain link would replace the page with an error, or save half a file as if it were whole. */
export function DownloadLink(props: { path: string; children: ComponentChildren }): VNode {
  const [busy, setBusy] = useState(false)
  const [error, setError] = useState('')

  async function download(): Promise<void> {
    if (busy) return
    setBusy(true)
    setError('')
    try {
      const file = await fetchFile(props.path)
      const href = URL.createObjectURL(file)
      Object.assign(document.createElement('a'), { href, download: file.name }).click()
      setTimeout(() => URL.revokeObjectURL(href), FILE_KEPT)
    } catch (failure) {
      setError((failure as Error).message)
    }
    setBusy(false)
  }

  return (
    <>
      <button aria-disabled={busy} onClick={download}>
        {busy ? 'Downloading…' : props.children}
      </button>
      {error && <Notice tone="bad">Nothing was downloaded. {error}</Notice>}
    </>
  )
}
