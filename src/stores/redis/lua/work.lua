-- An estimate of what large values have cost this batch. Redis serves nobody else while a script runs, so past
-- a budget, dispatch.lua leaves the other operations on large values for a later batch.
--
-- Takes: request (value_count, values), reply (parts, size)
-- Gives: batch_work

local batch_work = { LARGE_VALUE = 512 }

-- In µs. Lua hashes each byte of a string that it makes: once to read a value, and twice to rewrite it.
local BUDGET, READ_BYTE, REWRITE_BYTE = 3000, 0.0013, 0.0027

local spent, has_counted_reads = 0, false

function batch_work.add(micros)
  spent = spent + micros
end

-- The first operation always runs, so that every batch makes progress.
function batch_work.is_over()
  return spent > BUDGET and (parts[1] or size > 2)
end

function batch_work.is_large(value)
  return value and #value > batch_work.LARGE_VALUE
end

-- The batch has read all its values already. They are added up only once one of them proves to be large.
function batch_work.add_reads()
  if has_counted_reads then return end
  has_counted_reads = true
  for index = 3, value_count do spent = spent + #(values[index] or '') * READ_BYTE end
end

function batch_work.add_read(bytes)
  spent = spent + bytes * READ_BYTE
end

function batch_work.add_rewrite(bytes)
  batch_work.add_reads()
  spent = spent + bytes * REWRITE_BYTE
end
