import { setTimeout as sleep } from 'node:timers/promises'
import type { Proxy } from '../../helpers/proxy.js'
import type { Fleet } from '../fleet.js'
import type { Topology } from '../topologies.js'

/** All that a fault can act on. */
export type Scene = Topology & {
  /** Between the processes and PostgreSQL. */
  sql: Proxy
  fleet: Fleet
  random(bound: number): number
  /** Adds a line to the timeline. */
  note(text: string): void
}

/** By kind. Each resolves once it has been healed. */
export type Faults = Record<string, (scene: Scene) => Promise<unknown>>

/** Harm that lasts until `meanwhile` resolves. */
export type Outage = (scene: Scene, meanwhile: () => Promise<unknown>) => Promise<unknown>

export const pick = <T>({ random }: Scene, list: T[]) => list[random(list.length)]

/** From well within the deadline to past the point at which a silent socket is given up. */
export const aWhile = (scene: Scene) => sleep(pick(scene, [50, 300, 600, 700, 1300]))

export const briefly = (outage: Outage) => (scene: Scene) => outage(scene, () => aWhile(scene))

/** `inner` begins and ends while `outer` lasts. */
export const within =
  (outer: Outage, inner: Outage): Outage =>
  (scene, meanwhile) =>
    outer(scene, async () => {
      await aWhile(scene)
      await inner(scene, meanwhile)
      await aWhile(scene)
    })

export const onLinks =
  (choose: (scene: Scene) => Proxy[], harm: (proxy: Proxy) => unknown): Outage =>
  async (scene, meanwhile) => {
    const chosen = choose(scene)
    chosen.forEach(harm)
    await meanwhile()
    chosen.forEach((proxy) => proxy.heal())
  }
