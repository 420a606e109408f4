-- What the batch has changed. commit.lua writes it.

-- Counters and balances that have been decoded into tables. For these, `values` is out of date.
local decoded = {}

local written, expiries = {}, {}

-- For a counter in which nothing else has changed, its first number: the newest bucket's amount.
-- It starts empty, with room for each key.
local lasts = { unpack(written, 1, #KEYS) }

-- Those of them that are sliding windows, whose second number is the time of the last charge.
local timed = {}

local function write(index, value, expires_at)
  if not expiries[index] then written[#written + 1] = index end
  values[index], expiries[index], lasts[index] = value, expires_at, nil
end

-- Writes the receipt of an idempotency key.
local function take_key(index, expires_at, time, claim, readings)
  write(index, pack('<dddc0I4c0', expires_at, time, 0, claim, #readings, readings), expires_at)
end
