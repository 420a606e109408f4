-- Writes each changed key once, then the journal entry and the reply.
--
-- Takes: names (KEYS, call, pack, format, unpack, NEVER), request (PRODUCER_TTL, now, value_count, values),
--   reply (parts, pack_numbers), storage (written, expiries, lasts, timed), journal (lines), full_rules (full)

if full then full.write_changed() end

for index = 3, value_count do
  local last = lasts[index]
  if last then call('SETRANGE', KEYS[index], '0', timed[index] and pack('<di6', last, now) or pack('<d', last)) end
end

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

for time, args in pairs(lists) do
  local count, ttl = #args, format('%d', time - now)
  if time <= now then
    for i = 1, count / 2 do args[i] = args[2 * i - 1] end
    call('DEL', unpack(args, 1, count / 2))
  elseif time >= NEVER then
    call('MSET', unpack(args))
  elseif count > 2 and redis.REDIS_VERSION_NUM >= 0x080400 then
    args[count + 1], args[count + 2] = 'PX', ttl
    call('MSETEX', count / 2, unpack(args))
  else
    for i = 1, count, 2 do call('SET', args[i], args[i + 1], 'PX', ttl) end
  end
end

if lines[1] then
  for i = 1, #lines do lines[i] = table.concat(lines[i], '\t') end
  call('RPUSH', KEYS[4], lines[2] and table.concat(lines, '\n') or lines[1])
end

pack_numbers()
local reply = parts[2] and table.concat(parts) or parts[1]
call('SET', KEYS[1], reply, 'PX', PRODUCER_TTL)
return reply
