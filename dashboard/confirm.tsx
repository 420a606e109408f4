import type { ComponentChildren, VNode } from 'preact'
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { submitted } from './navigation.js'
import { Notice } from './parts.js'

export type Question = {
  title: string
  /** Names the tenant, for a failure that comes after the dialog has closed. */
  about?: string
  text: string
  verb: string
  destructive?: boolean
  fields?: ComponentChildren
  /** Makes the change, and says what happened. It `insists` after a conflict has been shown. */
  act: (fields: Record<string, string>, insists: boolean) => Promise<string>
}

export type Ask = (question: Question) => void

/** It has a `status` if the app answered. */
type Failure = Error & { status?: number }

const CONFLICT = 409

/** Only a refusal of the request shows that nothing changed. */
function explain({ message, status = 500 }: Failure, form: HTMLFormElement): string {
  if (status < 400 || status >= 500)
    return `This may have gone through, so check before you repeat it. ${message}`
  return message.replace(/^"(\w+)"/, (quoted, name: string) => {
    const input = form.elements.namedItem(name) as HTMLInputElement | null
    input?.focus()
    const label = input?.labels?.[0]?.firstChild?.textContent
    return label ? `"${label.replace(/\(.*/, '').trim()}"` : quoted
  })
}

/** The browser's own modal: it traps the focus, closes on Escape and gives the focus back. */
export function Confirm(props: {
  question: Question
  onClose: () => void
  /** May come after `onClose`, since Back or a second Escape closes a dialog that is saving. */
  onOutcome: (said: string) => void
}): VNode {
  const { title, about, text, verb, destructive, fields, act } = props.question
  const dialog = useRef<HTMLDialogElement>(null)
  const id = useId()
  const [error, setError] = useState('')
  const [insists, setInsists] = useState(false)
  const [isTooLate, setTooLate] = useState(false)
  const [busy, setBusy] = useState(false)
  useLayoutEffect(() => dialog.current!.showModal(), [])

  async function submit(event: Event): Promise<void> {
    const form = event.currentTarget as HTMLFormElement
    const values = submitted(event)
    if (busy) return
    setBusy(true)
    setError('')
    try {
      props.onOutcome(await act(values, insists))
      dialog.current?.close()
    } catch (failure) {
      const said = explain(failure as Failure, form)
      if (!dialog.current?.open)
        return props.onOutcome(`${title}${about ? ` (${about})` : ''}: ${said}`)
      if ((failure as Failure).status === CONFLICT) setInsists(true)
      setError(said)
      setBusy(false)
      setTooLate(false)
    }
  }

  function cancel(event: Event): void {
    event.preventDefault()
    if (busy) setTooLate(true)
    else dialog.current!.close()
  }

  return (
    <dialog ref={dialog} aria-labelledby={id} onCancel={cancel} onClose={props.onClose}>
      <form onSubmit={submit}>
        <h2 id={id}>{title}</h2>
        <p class="muted">{text}</p>
        {fields}
        {error && <Notice tone="bad">{error}</Notice>}
        {isTooLate && (
          <Notice tone="warn">
            It has been sent, and cannot be cancelled. Waiting for the outcome…
          </Notice>
        )}
        <div class="actions end">
          <button type="button" onClick={cancel}>
            {error ? 'Close' : 'Cancel'}
          </button>
          <button class={destructive ? 'danger' : 'primary'} aria-disabled={busy}>
            {busy ? 'Saving…' : insists ? `${verb} anyway` : verb}
          </button>
        </div>
      </form>
    </dialog>
  )
}
