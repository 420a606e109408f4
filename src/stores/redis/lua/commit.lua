-- Writes each changed key once, with the producer's stamp, and then the journal entry.
--
-- Takes: names (KEYS, call, pack, format, unpack, NEVER), request (now, value_count, values),
--   backups (is_journaled, back_up), storage (written, expiries, lasts, timed, fronts), stamp (stamp),
--   reply (parts, pack_numbers), journal (lines), full_rules (full)
-- Gives: reply

local PRODUCER_TTL = '3110400000'

if full then full.write_changed() end

-- Keys with the same expiry are written together. TTLs are relative, because a test's clock may be far from
-- the server's.
local lists = {}
local list, length, expires_at
for i = 1, #written do
  local index = written[i]
  if expiries[index] ~= expires_at then
    expires_at = expiries[index]
    list = lists[expires_at] or {}
    lists[expires_at], length = list, #list
  end
  list[length + 1], list[length + 2], length = KEYS[index], values[index], length + 2
end

-- A command that the ACL denies would stop the script halfway, and its earlier writes would stay. SETRANGE comes
-- first, and so needs no check.
local function denied(name, ...)
  return not redis.acl_check_cmd(name, KEYS[1], ...) and name
end

local refused = denied('SET', '') or lists[NEVER] and denied('MSET', '')
  or is_journaled and (denied('RPUSH', '') or denied('HSET', '', '') or denied('HDEL', ''))
for time in pairs(lists) do refused = refused or time <= now and denied('DEL') end
if refused then error("NOPERM the user may not run the '" .. refused .. "' command", 0) end

for index = 3, value_count do
  local last = lasts[index]
  if last then
    last = timed[index] and pack('<di6', last, now) or pack('<d', last)
    lasts[index] = last
    call('SETRANGE', KEYS[index], '0', last)
  end
end

for index, front in pairs(fronts) do
  call('SETRANGE', KEYS[index], '0', front.bytes)
  if front.new_expiry then call('PEXPIRE', KEYS[index], format('%d', front.new_expiry - now)) end
  if is_journaled then written[#written + 1], values[index] = index, call('MGET', KEYS[index])[1] end
end

for time, args in pairs(lists) do
  local count, ttl = #args, format('%d', time - now)
  if time <= now then
    for i = 1, count / 2 do args[i] = args[2 * i - 1] end
    call('DEL', unpack(args, 1, count / 2))
  elseif time >= NEVER then
    call('MSET', unpack(args))
  else
    -- Asking first keeps denials out of the ACL's log. Asking fails if the host has removed the command.
    local is_set = count > 2 and redis.REDIS_VERSION_NUM >= 0x080400
      and select(2, pcall(redis.acl_check_cmd, 'MSETEX', '1', args[1], '')) == true
    if is_set then
      args[count + 1], args[count + 2] = 'PX', ttl
      is_set = redis.pcall('MSETEX', count / 2, unpack(args)) == 1
    end
    for i = 1, is_set and 0 or count, 2 do call('SET', args[i], args[i + 1], 'PX', ttl) end
  end
end

if lines[1] then
  for i = 1, #lines do lines[i] = table.concat(lines[i], '\t') end
  call('RPUSH', KEYS[4], lines[2] and table.concat(lines, '\n') or lines[1])
end

pack_numbers()
local reply = stamp or parts[2] and table.concat(parts) or parts[1]
call('SET', KEYS[1], reply, 'PX', PRODUCER_TTL)
if is_journaled then
  written[#written + 1], values[1] = 1, reply
  back_up(written, lasts)
end
