#!lua flags=no-writes
-- Returns the commands that the ACL denies, or the host has removed. Redis itself checks the keys, before this runs.
--
-- KEYS[..] keys that another script would use
-- ARGV     the commands that it may run

local function is_denied(command)
  -- Some versions insist on the right number of arguments, and others only need enough of them.
  local args = { KEYS[1], KEYS[1], KEYS[1], KEYS[1] }
  for count = #args, 0, -1 do
    local is_valid, is_allowed = pcall(redis.acl_check_cmd, command, unpack(args, 1, count))
    if is_valid then return not is_allowed end
    if tostring(is_allowed):find('Invalid command') then return true end
  end
  return false
end

local denied = {}
for _, command in ipairs(ARGV) do
  if is_denied(command) then denied[#denied + 1] = command end
end
return denied
