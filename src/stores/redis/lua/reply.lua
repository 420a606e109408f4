-- The reply: the sequence and the time, then an outcome for each call, all numbers being doubles.
--
-- Most outcomes are plain: the call was applied, and each entry has only its usage and its reset
-- time to report. Those numbers are packed many at a time. Any other outcome is -1, followed by
-- what operations.lua describes.

-- Unpacking nothing gives a table its room at once, which is cheaper than growing it.
local parts = {}
local numbers, size = { sequence, now, unpack(parts, 1, min(2 * #KEYS, 1000)) }, 2

local function pack_numbers()
  parts[#parts + 1] = pack('<' .. string.rep('d', size), unpack(numbers, 1, size))
  size = 0
end
