import { useEffect, useState } from 'preact/hooks'
import type * as replies from '../src/admin/replies.js'

/** A reply as JSON carries it: dates are text, and an unlimited amount is `null`. */
export type Json<T> = T extends Date
  ? string
  : T extends object
    ? { [Key in keyof T]: Key extends 'limit' | 'remaining' ? T[Key] | null : Json<T[Key]> }
    : T

export type Meter = Json<replies.Meter>
export type Refusal = Json<replies.Refusal>
export type PlanTable = Json<replies.PlanTable>
export type Fields = Record<string, string | undefined>
/** `updated` is the time of day at which the value came. `matches` come with some errors. */
export type Resource<T> = {
  value?: T
  updated?: string
  error?: string
  matches?: replies.NearMatch[]
}

const REFRESH_EVERY = 10_000
/** A read is called late after the first, and any request is given up after the second. */
const LATE_AFTER = 5000
const GIVE_UP_AFTER = 20_000
const SILENT = 'The app is not answering.'
const CHANGED = 'quotas:changed'
const BASE = location.origin + location.pathname.replace(/\/$/, '')

export function toQuery(fields: Fields): string {
  const given = Object.entries(fields).filter((pair): pair is [string, string] => !!pair[1])
  return given.length > 0 ? `?${new URLSearchParams(given)}` : ''
}

/** The id goes in the query, where any text is safe. */
export function tenantPath(id: string, rest: string = '', fields: Fields = {}): string {
  return `/tenants/-${rest}${toQuery({ id, ...fields })}`
}

async function send(path: string, init: RequestInit = {}): Promise<Response> {
  const response = await fetch(BASE + path, {
    ...init,
    headers: { 'accept': 'application/json', 'content-type': 'application/json' },
    redirect: 'manual',
  }).catch(() => {
    throw new Error(SILENT)
  })
  if (response.ok) return response
  // A dialog tells from the status whether a write may have gone through.
  const failure = (message: string, details: object): Error =>
    Object.assign(new Error(message), details)
  if (response.type === 'opaqueredirect')
    throw failure('You are signed out. Reload the page.', { status: 401 })
  const { status } = response
  const { message, matches } = (await response.json().catch(() => undefined))?.errors?.[0] ?? {}
  throw failure(message ?? `The app answered with ${status}.`, { status, matches })
}

async function request<T>(method: string, path: string, body?: object): Promise<T> {
  const deadline = new AbortController()
  const timer = setTimeout(() => deadline.abort(), GIVE_UP_AFTER)
  try {
    const response = await send(path, {
      method,
      body: body && JSON.stringify(body),
      signal: deadline.signal,
    })
    return await response.json().catch(() => {
      throw new Error("The app's answer could not be read.")
    })
  } finally {
    clearTimeout(timer)
  }
}

export async function fetchFile(path: string): Promise<File> {
  const response = await send(path)
  const name = /filename="(.+?)"/.exec(response.headers.get('content-disposition') ?? '')?.[1]
  const contents = await response.blob().catch(() => {
    throw new Error("It broke off. The app's log may have the cause.")
  })
  return new File([contents], name ?? 'usage.csv', { type: contents.type })
}

/** Loads everything on the page again. */
export function reload(): void {
  dispatchEvent(new Event(CHANGED))
}

/** Reloads afterwards, even after a failure, which may have been applied. */
export function write<T>(method: 'PUT' | 'POST', path: string, body: object): Promise<T> {
  return request<T>(method, path, body).finally(reload)
}

/**
 * Polls while the page is visible. After an error, the last reply is kept along with the error.
 * With `isPaged` it is also kept until a new path has answered, so that the screen does not jump.
 */
export function useResource<T>(path: string | null, isPaged: boolean = false): Resource<Json<T>> {
  const [state, setState] = useState<Resource<Json<T>> & { path?: string }>({})

  useEffect(() => {
    if (path === null) return
    let latest = 0
    let waiting = false
    const load = async (): Promise<void> => {
      const turn = ++latest
      const show = (outcome: Resource<Json<T>>): void => {
        if (turn !== latest) return
        setState((before) => {
          const { value, updated } =
            isPaged || before.path === path ? before : ({} as typeof before)
          return { value, updated, ...outcome, path }
        })
      }
      waiting = true
      const late = setTimeout(() => show({ error: SILENT }), LATE_AFTER)
      await request<Json<T>>('GET', path).then(
        (value) =>
          show({ value, updated: new Date().toLocaleTimeString('en', { hourCycle: 'h23' }) }),
        ({ message, matches }) => show({ error: message, matches })
      )
      clearTimeout(late)
      if (turn === latest) waiting = false
    }
    const poll = (): void => void (document.hidden || waiting || load())
    void load()
    const timer = setInterval(poll, REFRESH_EVERY)
    addEventListener(CHANGED, load)
    document.addEventListener('visibilitychange', poll)
    return () => {
      latest++
      clearInterval(timer)
      removeEventListener(CHANGED, load)
      document.removeEventListener('visibilitychange', poll)
    }
  }, [path])

  return isPaged || state.path === path ? state : {}
}

/** Like `useResource`, for a reply of the form `{ data }`. */
export function useData<T>(path: string | null, isPaged?: boolean): Resource<Json<T>> {
  const { value, ...rest } = useResource<{ data: T }>(path, isPaged)
  return { ...rest, value: value?.data }
}
