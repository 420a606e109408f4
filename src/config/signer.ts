import type { Signer } from '../usage/receipts.js'

/** AdonisJS 7 gives its message verifier through a method, and AdonisJS 6 as a property. */
export function findSigner(encryption: {
  getMessageVerifier?(): Signer
  verifier?: Signer
}): Signer {
  return encryption.getMessageVerifier?.() ?? encryption.verifier!
}
