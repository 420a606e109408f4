-- Constants and library functions, as locals because those are faster than globals. request.lua describes the
-- request's formats, and docs/storage.md the stored ones.
--
-- Gives: KEYS, call, pack, unpack_struct, floor, ceil, max, min, format, sub, unpack, NEVER, HOUR, DAY, HEAD_SIZE,
--   ENTRY, ENTRY_SIZE, PLAIN_ENTRY, HEAD_AND_ENTRY, KEY_FIELDS, CHECK, KEYED, DESCRIBED, PRICED, SHORT, SHORT_SIZE,
--   FRONT, PLAIN_READING

local KEYS, call, pack, unpack_struct = KEYS, redis.call, struct.pack, struct.unpack
local floor, ceil, max, min, format = math.floor, math.ceil, math.max, math.min, string.format
local sub, unpack = string.sub, unpack

local NEVER, HOUR, DAY = 9007199254740991, 3600000, 86400000
local HEAD_SIZE, ENTRY, ENTRY_SIZE = 3, '<HHdHHH', 18
-- The shortcut reads an entry's group and balance as one number, because both are usually 0.
local PLAIN_ENTRY, HEAD_AND_ENTRY = '<HHdI4', '<BHHHdI4'
-- An idempotency key: its index, TTL, free replays and claim (the marker's tag, owner and text, packed).
local KEY_FIELDS = '<HddI4c0'
local CHECK, KEYED, DESCRIBED, PRICED = 3, 16, 32, 64
local SHORT, SHORT_SIZE, FRONT = '<di6d', 22, '<di6dddI3'
local PLAIN_READING = '<xdd'
