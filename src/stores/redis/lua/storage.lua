-- Collects the batch's changes, which commit.lua writes to Redis.
--
-- Takes: names (KEYS, pack, unpack), request (values)
-- Gives: decoded, written, expiries, lasts, timed, write, write_idempotency_key

-- Counters and balances that have been decoded into tables. Their bytes in `values` are out of date.
local decoded = {}

local written, expiries = {}, {}

-- The new `last` (the newest bucket's amount) of counters in which nothing else has changed. Sized up front.
local lasts = { unpack(written, 1, #KEYS) }

-- Marks the sliding windows in `lasts`, which also store the time of the last charge.
local timed = {}

local function write(index, value, expires_at)
  if not expiries[index] then written[#written + 1] = index end
  values[index], expiries[index], lasts[index] = value, expires_at, nil
end

local function write_idempotency_key(index, expires_at, time, claim, readings)
  write(index, pack('<dddc0I4c0', expires_at, time, 0, claim, #readings, readings), expires_at)
end
