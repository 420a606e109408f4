import { StoreRefusal } from '../../core/errors.js'

const CONFIG = 'config/database.ts'

/** What a server may answer, as its code and message, and what that means. */
const ANSWERS: [answer: RegExp, meaning: string][] = [
  [
    /^28\w{3} |^ER_(ACCESS_DENIED|ACCOUNT_HAS_BEEN_LOCKED|MUST_CHANGE_PASSWORD|HOST_NOT_PRIVILEGED|NOT_SUPPORTED_AUTH_MODE)|SASL: .*password must be/,
    `The database does not accept the login: check "user" and "password" in ${CONFIG}`,
  ],
  [
    /^PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED|^ER_SECURE_TRANSPORT_REQUIRED/,
    `The database wants a secure login: check "ssl" in ${CONFIG}`,
  ],
  [
    /^3D000 |^ER_(BAD_DB|NO_DB|DBACCESS_DENIED)_ERROR/,
    `The database does not exist, or its user has no access to it: check "database" in ${CONFIG}`,
  ],
  [
    /^SQLITE_(CANTOPEN|NOTADB) |the directory does not exist/,
    `The database's file cannot be opened: check "filename" in ${CONFIG}`,
  ],
  [/^MODULE_NOT_FOUND /, "The database's driver lacks a package: install it"],
  [
    /^42501 |^ER_(TABLE|COLUMN)ACCESS_DENIED/,
    'The database user lacks a privilege: grant it SELECT, INSERT, UPDATE and DELETE on the ' +
      'quota tables and, on PostgreSQL, CONNECT on the database and USAGE on their sequences',
  ],
]

/** The refusal that an error amounts to, if any. No server repeats the password in these. */
export function asRefusal({ code, message }: NodeJS.ErrnoException): StoreRefusal | undefined {
  const meaning = ANSWERS.find(([pattern]) => pattern.test(`${code} ${message}`))?.[1]
  return meaning ? new StoreRefusal(code ?? 'EACCES', `${meaning} (${message})`) : undefined
}
