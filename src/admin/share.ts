type Amounts = { used: number; held: number; remaining: number | null; overage: number }

/** How much of what the plan and credits pay for is taken. Above 1 with overage; 0 if unlimited. */
export function usedShare({ used, held, remaining, overage }: Amounts): number {
  const taken = used + held
  return taken && taken / (taken - overage + (remaining ?? Infinity) || 1)
}

export function isRefusing(meter: { state: string } | null): boolean {
  return meter?.state === 'refusing' || meter?.state === 'blocked'
}
