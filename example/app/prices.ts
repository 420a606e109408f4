/** In credits for 100 tokens. */
export const TOKEN_PRICES = { small: 1, large: 10 }
export const IMAGE_PRICE = 40

/** A workspace that is down to this many credits buys a pack. */
export const LOW_BALANCE = 100
export const PACK = 500

export type Model = keyof typeof TOKEN_PRICES
