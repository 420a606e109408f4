// What the examples in the docs take an app to have already.
declare module '#start/kernel' {
  export const middleware: { auth(): (ctx: unknown, next: () => unknown) => unknown }
}

declare module '#start/env' {
  const env: { get(name: string): string }
  export default env
}

declare module '#models/team' {
  export default class Team {
    id: number
    plan: string
    title: string
    stripeId: string | null
    periodStart: Date | null
    periodEnd: Date | null
    merge(fields: Partial<Team>): this
    save(): Promise<this>
    static find(id: string): Promise<Team | null>
    static query(): {
      whereRaw(sql: string, bindings: string[]): { limit(rows: number): Promise<Team[]> }
    }
  }
}

declare module '#models/user' {
  export { default } from '#models/team'
}
