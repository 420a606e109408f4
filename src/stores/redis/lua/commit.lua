-- Writes each changed key once, and then the journal's entry and the reply.

if full then full.write_changed() end

for index = 3, #KEYS do
  local last = lasts[index]
  if last then call('SETRANGE', KEYS[index], '0', timed[index] and pack('<di6', last, now) or pack('<d', last)) end
end

-- Keys that expire together are written together. Expiry is relative, so that a test's clock does
-- not rule it.
local lists, list, length, expires_at = {}, nil, 0, nil
for i = 1, #written do
  local index = written[i]
  if expiries[index] ~= expires_at then
    expires_at = expiries[index]
    list = lists[expires_at] or {}
    lists[expires_at], length = list, #list
  end
  list[length + 1], list[length + 2], length = KEYS[index], values[index], length + 2
end

for time, pairs_of in pairs(lists) do
  local count, ttl = #pairs_of, format('%d', time - now)
  if time <= now then
    for i = 1, count / 2 do pairs_of[i] = pairs_of[2 * i - 1] end
    call('DEL', unpack(pairs_of, 1, count / 2))
  elseif time >= NEVER then
    call('MSET', unpack(pairs_of))
  elseif count > 2 and redis.REDIS_VERSION_NUM >= 0x080400 then
    pairs_of[count + 1], pairs_of[count + 2] = 'PX', ttl
    call('MSETEX', count / 2, unpack(pairs_of))
  else
    for i = 1, count, 2 do call('SET', pairs_of[i], pairs_of[i + 1], 'PX', ttl) end
  end
end

if lines[1] then
  for i = 1, #lines do lines[i] = table.concat(lines[i], '\t') end
  call('RPUSH', KEYS[4], lines[2] and table.concat(lines, '\n') or lines[1])
end

pack_numbers()
local reply = parts[2] and table.concat(parts) or parts[1]
call('SET', KEYS[1], reply, 'PX', LANE_TTL)
return reply
