#!lua
-- Runs a batch of operations in order. The shebang makes Redis refuse the script up front when it cannot
-- write, instead of failing halfway.
--
-- Takes: names (unpack_struct, HEAD_SIZE, ENTRY_SIZE, HEAD_AND_ENTRY, CHECK, KEYED, PRICED),
--   request (request, position, purpose), stamp (REDO), reply (size), full_rules (full, load_full_rules),
--   shortcut (shortcut, keyed_shortcut), priced_loader (priced, load_priced),
--   hold_loader (holding, load_holding), commit (reply)

--#include names
--#include request
--#include backups
--#include storage
--#include stamp
--#include reply
--#include journal
--#include windows
--#include full_rules
--#include shortcut
--#include priced_loader
--#include hold_loader

local in_shortcut

local function run_all()
  -- `enforce` and `settle`, with the DESCRIBED flag.
  local RESERVE, SETTLE = 33, 36
  while true do
    local action, count, index, rule, amount, related = unpack_struct(HEAD_AND_ENTRY, request, position)
    local after
    if action <= CHECK then
      if action == 0 then return end
      after = count > 0 and shortcut(shortcut, action < CHECK, count, 1, index, rule, amount, related)
        and position + HEAD_SIZE + count * ENTRY_SIZE
    elseif action > KEYED and action < KEYED + CHECK then
      after = count > 0 and keyed_shortcut(count, index, rule, amount, related)
    elseif action > PRICED and action < PRICED + KEYED + CHECK and action % KEYED <= CHECK then
      -- It adds its own outcome to the reply.
      after = (priced or load_priced())(action - PRICED, count, index, rule, amount, related)
      if after then count = 0 end
    elseif count == 1 and (action == RESERVE or action == SETTLE) then
      after = (holding or load_holding())(action == RESERVE, index, rule, amount, related)
      if after then count = 0 end
    end

    if after then
      position, size = after, size + 2 * count
    else
      in_shortcut = false;
      (full or load_full_rules()).run(action, count)
      in_shortcut = true
    end
  end
end

-- After a redo, the reply has a byte for each operation, which is 1 if that has to wait for its charge. Then
-- come the memos of the charges whose key a retry has taken.
local redone
if purpose == REDO then
  redone = { 'redone', '' }
  local _, at = unpack_struct('<dd', ARGV[3])
  load_full_rules()
  for i = 1, #ARGV[4] do
    local action, count = unpack_struct(HEAD_AND_ENTRY, request, position)
    local how = ARGV[4]:byte(i)
    local waits, memo = full.redo(action, count, how > 0 and at, how == 1)
    redone[2], redone[#redone + 1] = redone[2] .. (waits and '\1' or '\0'), memo
  end
end

-- The shortcut fails on a damaged value before it changes anything. The full rules then find the key.
while true do
  in_shortcut = true
  local is_done, failure = pcall(run_all)
  if is_done then break end
  if not in_shortcut then error(failure, 0) end
  (full or load_full_rules()).run(unpack_struct(HEAD_AND_ENTRY, request, position))
end

--#include commit

return redone or reply
