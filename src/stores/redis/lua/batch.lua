#!lua
-- Runs a batch of operations in order. The shebang makes Redis refuse the script up front when it cannot
-- write, instead of failing halfway.
--
-- Takes: names (unpack_struct, HEAD_SIZE, ENTRY_SIZE, HEAD_AND_ENTRY, CHECK, KEYED), request (request, position),
--   reply (size), full_rules (full, load_full_rules), shortcut (shortcut, keyed_shortcut)

--#include names
--#include request
--#include reply
--#include storage
--#include journal
--#include windows
--#include full_rules
--#include shortcut

while true do
  local action, count, index, rule, amount, related = unpack_struct(HEAD_AND_ENTRY, request, position)
  local after
  if action <= CHECK then
    if action == 0 then break end
    after = count > 0 and shortcut(action < CHECK, count, 1, index, rule, amount, related)
      and position + HEAD_SIZE + count * ENTRY_SIZE
  elseif action > KEYED and action < KEYED + CHECK then
    after = count > 0 and keyed_shortcut(count, index, rule, amount, related)
  end

  if after then
    position, size = after, size + 2 * count
  else
    (full or load_full_rules()).run(action, count)
  end
end

--#include commit
