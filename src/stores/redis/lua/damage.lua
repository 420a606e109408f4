-- Finds the key that made an operation fail, so that the rest of the batch can go on.
--
-- Takes: names (KEYS), request (values, value_count), records (decode_counter, decode_periods, decode_balance,
--   read_marker), counter (op, entries)
-- Gives: damaged_key

local function read_counter(index)
  decode_periods(decode_counter(values[index]))
end

-- Raises `failure` again if it is Redis's own refusal of a command, which says nothing about a key.
local function damaged_key(count, failure)
  local code = string.match(type(failure) == 'table' and failure.err or failure, '^(%u+) ')
  if code and code ~= 'WRONGTYPE' then error(failure, 0) end

  local function fails(read, index) return index and values[index] and not pcall(read, index) and KEYS[index] end
  local rare = op.rare
  for _, marker in pairs({ op.keyed, op.lease, rare.key, rare.once, rare.frees, rare.slot }) do
    local found = fails(read_marker, type(marker) == 'table' and marker.key or marker)
    if found then return found end
  end
  for i = 1, count do
    local entry = entries[i]
    local found = fails(read_counter, entry.index) or fails(decode_balance, entry.balance_index)
      or code and entry.holds > 0 and KEYS[value_count + entry.holds]
      or fails(read_marker, entry.distinct)
    if found then return found end
  end
  return KEYS[entries[1].index]
end
