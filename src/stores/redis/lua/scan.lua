#!lua flags=allow-oom
-- Finds and deletes keys outside any batch, a few in each run. The keys that a step works on follow the journal's
-- own in KEYS.
--
-- Takes: head (call, CHANGED, SEALED, SAVED, OWN_KEYS, steps, is_intact)

--#include head

-- Returns the next cursor and some keys, or nil if the host denies SCAN.
function steps.scan(cursor, pattern)
  local found = redis.pcall('SCAN', cursor, 'MATCH', pattern, 'COUNT', 500)
  return not found.err and found
end

-- A blank copy has the ledger delete its backup, and tells a batch that the key was not evicted. Returns nil
-- during a rebuild, which would put the keys back.
function steps.delete(has_ledger)
  if has_ledger == '1' and not is_intact() then return false end
  for i = OWN_KEYS + 1, #KEYS do
    local key = KEYS[i]
    if has_ledger == '1' then
      local is_known = call('HEXISTS', SAVED, key) + call('HEXISTS', SEALED, key) > 0
      if is_known then call('HSET', CHANGED, key, '') else call('HDEL', CHANGED, key) end
    end
    call('UNLINK', key)
  end
  return 1
end

function steps.get()
  return call('GET', KEYS[OWN_KEYS + 1])
end

-- Replaces a value with one of the same length, unless it has changed.
function steps.swap(has_ledger, before, after)
  if has_ledger == '1' and not is_intact() then return false end
  if steps.get() ~= before then return 1 end
  call('SETRANGE', KEYS[OWN_KEYS + 1], 0, after)
  if has_ledger == '1' then call('HSET', CHANGED, KEYS[OWN_KEYS + 1], '\0' .. after) end
  return 1
end

function steps.holds(first, last)
  return call('ZRANGE', KEYS[OWN_KEYS + 1], first, last)
end

return steps[ARGV[1]](unpack(ARGV, 2))
