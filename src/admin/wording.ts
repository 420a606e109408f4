/** `lead` words the rate, which is the limit unless there is a burst. */
export function limitText<N>(
  { limit, grace, rate = limit }: { limit: N; grace: number; rate?: N },
  count: (value: N) => string,
  lead: string = count(rate)
): string {
  const amount = rate === limit ? lead : `${lead}, burst ${count(limit)}`
  return grace > 0 ? `${amount} + ${Number((grace * 100).toFixed(2))}% grace` : amount
}
