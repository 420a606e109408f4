-- Builds the reply: the sequence number and the time, then each operation's outcome. Numbers are doubles.
--
-- Most outcomes are plain: the operation was applied, and each entry reports only its usage and reset time.
-- These collect in `numbers` and are packed together. Any other outcome is -1, followed by the bytes that
-- apply_operation.lua describes.
--
-- Takes: names (pack, min, unpack), request (sequence, now, value_count)
-- Gives: parts, numbers, size, pack_numbers

-- Unpacking nils sizes the table up front, which is cheaper than growing it.
local parts = {}
local numbers, size = { sequence, now, unpack(parts, 1, min(2 * value_count, 1000)) }, 2

local function pack_numbers()
  parts[#parts + 1] = pack('<' .. string.rep('d', size), unpack(numbers, 1, size))
  size = 0
end
