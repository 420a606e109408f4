-- Collects the batch's changes, which commit.lua writes to Redis.
--
-- Takes: names (pack, unpack), request (value_count, values)
-- Gives: decoded, written, expiries, lasts, timed, fronts, write, write_marker

-- Counters and balances that have been decoded into tables. Their bytes in `values` are out of date.
local decoded = {}

local written, expiries = {}, {}

-- The new `last` (the newest bucket's amount) of counters in which nothing else has changed. Sized up front.
local lasts = { unpack(written, 1, value_count) }

-- Marks the sliding windows in `lasts`, which also store the time of the last charge.
local timed = {}

-- For long balances in which only the front has changed: its `bytes`, and any `new_expiry`.
local fronts = {}

local function write(index, value, expires_at)
  if not expiries[index] then written[#written + 1] = index end
  values[index], expiries[index], lasts[index] = value, expires_at, nil
end

-- The default claim is three empty texts.
local function write_marker(index, expires_at, time, claim, readings, replays)
  claim, readings = claim or '\0\0\0\0\0\0\0\0\0\0\0\0', readings or ''
  write(index, pack('<dddc0I4c0', expires_at, time, replays or 0, claim, #readings, readings), expires_at)
end
