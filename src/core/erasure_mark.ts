import { digest } from './keys.js'

/** Stands for a tenant or a subject that has been erased, without naming it. It takes key parts. */
export function erasureMark(tenant: string, subject?: string): string {
  return digest(subject === undefined ? `erased ${tenant}` : `erased ${tenant}:${subject}`)
}
