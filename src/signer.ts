import type { Signer } from './accounting/ticket.js'

/** AdonisJS 7 gives its message verifier through a method, and AdonisJS 6 as a property. */
export function signerOf(encryption: { getMessageVerifier?(): Signer; verifier?: Signer }): Signer {
  return encryption.getMessageVerifier?.() ?? encryption.verifier!
}
