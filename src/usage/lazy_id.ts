export const CREATE_ID = Symbol('create id')

type WithId = { [CREATE_ID](): string }

/** Enumerable, so that the id is there when the object is copied or turned into JSON. */
const LAZY: PropertyDescriptor = {
  enumerable: true,
  get(this: WithId): string {
    return this[CREATE_ID]()
  },
}

/** Most ids are never read, and signing one takes about as long as the decision. */
export function defineLazyId(target: WithId): void {
  Object.defineProperty(target, 'id', LAZY)
}
