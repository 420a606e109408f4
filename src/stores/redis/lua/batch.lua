-- Runs the calls in order.

-- A call whose idempotency key is new may take the shortcut too. Returns where the call ends.
local function keyed_shortcut(count, ...)
  local key, ttl, _, claim, after = unpack_struct(KEY_FIELDS, calls, position + HEAD_SIZE + count * ENTRY_SIZE)
  if values[key] or not shortcut(true, count, 1, ...) then return end
  local readings = ''
  for i = size + 1, size + 2 * count, 2 do readings = readings .. pack(PLAIN_READING, numbers[i], numbers[i + 1]) end
  take_key(key, now + ttl, now, claim, readings)
  return after
end

while true do
  local action, count, index, rule, group, balance, amount = unpack_struct(HEAD_AND_ENTRY, calls, position)
  local after
  if action <= CHECK then
    if action == 0 then break end
    after = count > 0 and shortcut(action < CHECK, count, 1, index, rule, group, balance, amount)
      and position + HEAD_SIZE + count * ENTRY_SIZE
  elseif action > KEYED and action < KEYED + CHECK then
    after = count > 0 and keyed_shortcut(count, index, rule, group, balance, amount)
  end

  if after then
    position, size = after, size + 2 * count
  else
    local operations = full or load_operations()
    operations.run(action, count)
  end
end
