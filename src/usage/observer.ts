import type { Entry, Outcome } from '../core/operations.js'
import type { TenantId } from '../core/types.js'
import type { AdmissionResult } from './admission_result.js'
import type { QuotaRequest } from './quota_request.js'

/** Who is told what happened. Nothing that an observer does changes a decision. */
export interface UsageObserver {
  /** Returns the `startedAt` to pass to `decided`. */
  start(): number
  /** A promise only if the caller should wait for it. */
  decided(
    request: QuotaRequest,
    result: AdmissionResult,
    startedAt: number
  ): Promise<unknown> | undefined
  refused(result: AdmissionResult): void
  /** A commit, release or refund was applied. */
  settled(entries: Entry[], outcome: Outcome): Promise<unknown> | undefined
  /** Usage or credits were changed directly. */
  adjusted(entries: Entry[], outcome: Outcome): Promise<void>
  /** The store did not answer, and the call went ahead. */
  failedOpen(method: string, tenantId: TenantId | null, error: Error): void
  /** The store did not answer, and the call cannot go on. Returns the exception to throw. */
  failedClosed(method: string, tenantId: TenantId | null, error: Error, dependency?: string): Error
}
