-- With the ledger on, keeps a copy of each changed key that the ledger backs up, and returns early if Redis has
-- lost any that the batch needs. The reply is then { 'evicted', key... }. head.lua describes the three hashes.
--
-- Takes: names (KEYS, call, unpack_struct, unpack), request (now, value_count, values, backup_kinds)
-- Gives: is_journaled, back_up

local CHANGED, SEALED, SAVED = 5, 6, 7
local BACKED_UP_BALANCE, BALANCE_WITHOUT_GRANTS = 2, 33

local is_journaled = backup_kinds ~= ''
local kinds = is_journaled and { string.byte(backup_kinds, 1, value_count) }

if is_journaled and ARGV[2] ~= '' then
  if not (values[3] and string.find(values[3], ARGV[2], 1, true)) or call('EXISTS', unpack(KEYS, 4, SAVED)) < 4 then
    return redis.error_reply('REBUILD the counters are being restored from the ledger')
  end

  local missing, count = {}, 0
  for index = 1, value_count do
    if not values[index] and kinds[index] > 0 then
      count = count + 1
      missing[count] = KEYS[index]
    end
  end
  if count > 0 then
    local changed, sealed, saved = call('HMGET', KEYS[CHANGED], unpack(missing)),
      call('HMGET', KEYS[SEALED], unpack(missing)), call('HMGET', KEYS[SAVED], unpack(missing))
    local evicted = { 'evicted' }
    for i = 1, count do
      local copy = changed[i] or sealed[i]
      if copy and copy ~= '' or not copy and saved[i] and unpack_struct('<d', saved[i]) > now then
        evicted[#evicted + 1] = missing[i]
      end
    end
    if evicted[2] then return evicted end
  end
end

-- `patches` has the new first bytes of counters in which nothing else has changed.
local function back_up(written, patches)
  local copies, length, deleted = {}, 0, {}
  for index = SAVED + 1, value_count do
    local patch = patches[index]
    if patch and kinds[index] > 0 then
      copies[length + 1], copies[length + 2] = KEYS[index], (#patch == 8 and '\8' or '\14') .. patch .. values[index]
      length = length + 2
    end
  end
  for i = 1, #written do
    local index = written[i]
    local kind, value = kinds[index], values[index]
    if kind > 0 and value and not (kind == BACKED_UP_BALANCE and #value == BALANCE_WITHOUT_GRANTS) then
      copies[length + 1], copies[length + 2], length = KEYS[index], '\0' .. value, length + 2
    elseif kind > 0 then
      deleted[#deleted + 1] = KEYS[index]
    end
  end

  -- Most leases end before the ledger hears of them, and so need no record of their end.
  if deleted[1] then
    local sealed, saved = call('HMGET', KEYS[SEALED], unpack(deleted)), call('HMGET', KEYS[SAVED], unpack(deleted))
    call('HDEL', KEYS[CHANGED], unpack(deleted))
    for i = 1, #deleted do
      if sealed[i] or saved[i] then copies[length + 1], copies[length + 2], length = deleted[i], '', length + 2 end
    end
  end
  call('HSET', KEYS[CHANGED], unpack(copies, 1, length))
end
