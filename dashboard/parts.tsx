import type { ComponentChildren, ComponentProps, VNode } from 'preact'
import { useEffect, useId, useRef } from 'preact/hooks'
import type { TenantLabel } from '../src/admin/replies.js'
import { usedShare } from '../src/admin/share.js'
import type { Meter, Resource } from './api.js'
import { absolute, count, relative } from './format.js'
import { linkTo } from './navigation.js'

type Children = { children?: ComponentChildren }
export type Tone = 'good' | 'warn' | 'bad' | 'plain'

/** Takes the focus, so that a keyboard or a screen reader starts at the new view. */
export function Title({ text, children }: { text: string } & Children): VNode {
  const heading = useRef<HTMLHeadingElement>(null)
  useEffect(() => heading.current?.focus(), [])
  useEffect(() => void (document.title = `${text} · Quotas`), [text])
  return (
    <div class="title">
      <h1 ref={heading} tabIndex={-1}>
        <bdi>{text}</bdi>
      </h1>
      {children}
    </div>
  )
}

export function Panel(props: { title: string; tools?: ComponentChildren } & Children): VNode {
  const id = useId()
  return (
    <section class="panel" aria-labelledby={id}>
      <header>
        <h2 id={id}>{props.title}</h2>
        {props.tools}
      </header>
      {props.children}
    </section>
  )
}

export function Badge({ tone = 'plain', children }: { tone?: Tone } & Children): VNode {
  return <span class={`badge ${tone}`}>{children}</span>
}

export function Notice({ tone, children }: { tone: Tone } & Children): VNode {
  return (
    <p class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {children}
    </p>
  )
}

export function Empty({ children }: Children): VNode {
  return <p class="empty">{children}</p>
}

export function Loaded<T>(props: {
  from: Resource<T>
  children: (value: T) => ComponentChildren
}): VNode {
  const { value, error, updated } = props.from
  return (
    <>
      {error && (
        <Notice tone="bad">
          {/[.?]$/.test(error) ? error : `${error}.`}
          {value !== undefined && (
            <strong>
              {' '}
              What follows may be out of date{updated && `: it was last updated at ${updated}`}.
            </strong>
          )}
        </Notice>
      )}
      {value === undefined ? !error && <Empty>Loading…</Empty> : props.children(value)}
    </>
  )
}

export function Time({ at, full }: { at: string; full?: boolean }): VNode {
  return (
    <time dateTime={at} title={absolute(at)}>
      {relative(at)}
      {full && <small>{absolute(at)}</small>}
    </time>
  )
}

export function TenantLink({ tenant: { id, name } }: { tenant: TenantLabel }): VNode {
  return (
    <a href={linkTo('tenant', { id })}>
      <bdi>{name ?? id}</bdi>
    </a>
  )
}

export function meterTone(meter: Meter): Tone {
  if (meter.state === 'ok') return usedShare(meter) >= 0.8 ? 'warn' : 'good'
  return meter.state === 'spent' ? 'warn' : 'bad'
}

/** A bar that shows usage, followed by what is held. */
export function Bar({ meter }: { meter: Meter }): VNode {
  const { used, held, limit, credits, label, unit } = meter
  const share = usedShare(meter)
  const width = (100 * Math.min(share, 1)) / (used + held || 1)
  const text = `${count(used + held)} of ${count(limit).toLowerCase()}${unit ? ` ${unit}` : ''}`
  return (
    <div class="gauge">
      <div class="figures">
        <span>
          {text}
          {credits > 0 && <span class="muted"> + {count(credits)} credits</span>}
        </span>
        {limit !== null && <strong>{Math.floor(share * 100)}%</strong>}
      </div>
      <div
        class={`bar ${meterTone(meter)}`}
        role="meter"
        aria-label={label}
        aria-valuenow={Math.min(100, Math.floor(share * 100))}
        aria-valuetext={text}
      >
        <span style={{ width: `${used * width}%` }} />
        <span class="held" style={{ width: `${held * width}%` }} />
      </div>
    </div>
  )
}

/** Its rows stack on a phone. With `figures`, each column after the first has numbers. */
export function Table(props: { heads: string[]; figures?: boolean } & Children): VNode {
  return (
    <table class={props.figures ? 'stacks numbers' : 'stacks'}>
      <thead>
        <tr>{props.heads.map((head) => (head ? <th key={head}>{head}</th> : <td />))}</tr>
      </thead>
      <tbody>{props.children}</tbody>
    </table>
  )
}

/** Leaves out those with no value. */
export function Facts({ facts }: { facts: [string, ComponentChildren][] }): VNode {
  return (
    <dl class="facts">
      {facts.map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          )
      )}
    </dl>
  )
}

export function Field({ label, ...input }: { label: string } & ComponentProps<'input'>): VNode {
  return (
    <label>
      {label}
      <input autocomplete="off" {...input} />
    </label>
  )
}

export function QuotaSelect(props: {
  quotas: { name: string; label: string }[]
  value: string
  onChange: (name: string) => void
}): VNode {
  const { quotas, value, onChange } = props
  return (
    <select
      name="quota"
      aria-label="Quota"
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {quotas.map(({ name, label }) => (
        <option key={name} value={name}>
          {label}
        </option>
      ))}
    </select>
  )
}
