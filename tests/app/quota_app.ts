import type { Router } from '@adonisjs/core/http'
import { stores } from 'adonisjs-tenant-quotas'
import { bootApp } from './boot.js'

export const NOW = Date.parse('2031-01-15T12:00:30Z')
export const acme = { id: 'acme' }

/** An app with a quota of each kind, whose requests come from `acme` unless they say otherwise. */
export async function quotaApp(
  routes: (router: Router) => unknown,
  more: object = {},
  options: Parameters<typeof bootApp>[1] = {}
) {
  const asked = { tenant: 0, plan: 0 }
  const limits = { api: 5, tokens: 1000, seats: 2, jobs: 1, minute: 2, open: Infinity }
  const booted = await bootApp(
    {
      store: stores.memory(),
      clock: { now: () => NOW },
      tenants: {
        resolve({ request }: any) {
          asked.tenant++
          return request.header('x-guest') ? null : { ...acme, plan: request.header('x-plan') }
        },
      },
      plans: {
        defaultPlan: 'free',
        definitions: { free: { limits }, pro: { limits, features: ['sso'] } },
        getPlan: (tenant: any) => (asked.plan++, tenant.plan),
      },
      quotas: {
        seats: { mode: 'snapshot' },
        jobs: { mode: 'concurrency' },
        minute: { mode: 'fixed-window', window: 'minute' },
        each: { per: 'user', limit: 1 },
        drip: { mode: 'leaky-bucket', limit: { rate: 5, burst: 2 } },
        login: { mode: 'sliding-log', window: 'hour', per: 'ip', tenantless: true, limit: 2 },
      },
      subjects: { user: ({ request }: any) => request.header('x-user') },
      ...more,
    },
    { ...options, routes }
  )

  const send = (path: string, init?: RequestInit) => fetch(booted.url + path, init)
  return {
    ...booted,
    asked,
    send,
    usage: (quota: string) => booted.quotas.getUsage(acme, quota),
    status: async (quota: string) =>
      (await booted.quotas.snapshot(acme)).statuses.find((one) => one.quota === quota)!,
    /** Sends the requests one after another, and lists their statuses. */
    async statuses(...requests: (string | [string, RequestInit])[]) {
      const found = []
      for (const request of requests) {
        const response = await (typeof request === 'string' ? send(request) : send(...request))
        await response.text()
        found.push(response.status)
      }
      return found
    },
  }
}

export const ok = () => 'ok'

export function fail(): never {
  throw new Error('The handler failed')
}
