export function limitText<N>(
  { limit, grace, rate = limit }: { limit: N; grace: number; rate?: N },
  count: (value: N) => string
): string {
  const amount = rate === limit ? count(limit) : `${count(rate)}, burst ${count(limit)}`
  return grace > 0 ? `${amount} + ${Number((grace * 100).toFixed(2))}% grace` : amount
}
