/** Whether a reset would change anything. */
export function isInUse(status: { used: number; held: number; blockedUntil?: unknown }): boolean {
  return !!(status.used || status.held || status.blockedUntil)
}
