-- Reads the keys of a batch in which some balances may be long. Of those it reads only the front, because Lua
-- hashes every byte that it is given. pages.lua reads on where an operation needs more.
--
-- Takes: names (KEYS, call, unpack)
-- Gives: read_fronts

-- Just past work.lua's LARGE_VALUE, so that a front counts as large whenever the whole value would.
local LAST_BYTE = '512'

-- `may_be_long` has a byte for each key. Returns the values, and the keys of those that may have been cut.
local function read_fronts(may_be_long)
  local flags = { string.byte(may_be_long, 1, -1) }
  local values, cut, others, count = { unpack(flags) }, {}, {}, 0
  for index = 1, #flags do
    -- If GETRANGE is denied or the key is not a string, MGET has the answer.
    local front = flags[index] == 1 and redis.pcall('GETRANGE', KEYS[index], '0', LAST_BYTE)
    if type(front) == 'string' then
      values[index], cut[index] = front ~= '' and front, KEYS[index]
    else
      count = count + 1
      others[count] = KEYS[index]
    end
  end
  local found, place = call('MGET', unpack(others)), 0
  for index = 1, #flags do
    if not cut[index] then
      place = place + 1
      values[index] = found[place]
    end
  end
  return values, cut
end
