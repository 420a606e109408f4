-- The server's time where TIME is denied: a key's expiry, less the time that the key has left. Both come from the
-- clock that TIME reads. The key is the producer's stamp.
--
-- Takes: names (KEYS, call)
-- Gives: expiry_clock

local function expiry_clock(stored)
  local expires_at, left = redis.pcall('PEXPIRETIME', KEYS[1]), redis.pcall('PTTL', KEYS[1])
  if type(expires_at) ~= 'number' or type(left) ~= 'number' then
    error("NOPERM the user may not run the 'TIME' command", 0)
  end
  if expires_at >= 0 then return expires_at - left end

  -- A producer's first batch has no stamp yet, and the blank one must not stay.
  if not redis.acl_check_cmd('DEL', KEYS[1]) then error("NOPERM the user may not run the 'DEL' command", 0) end
  call('SET', KEYS[1], stored or '', 'PX', 1000)
  expires_at = redis.pcall('PEXPIRETIME', KEYS[1])
  if stored then call('SET', KEYS[1], stored) else call('DEL', KEYS[1]) end
  return expires_at - 1000
end
