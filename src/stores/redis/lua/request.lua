-- Reads the request, the time and every key.
--
-- KEYS[1]    the producer's stamp, which stamp.lua describes
-- KEYS[2]    the list of quotas that have balances
-- KEYS[3..7] with the ledger on, the first five of the keys that head.lua describes
-- KEYS[..]   every counter, balance and marker that the operations use, and then the sets of holds
-- ARGV[1]    HEADER: sequence, time (-1 to use the server's), the producer's last acknowledged sequence,
--            purpose, length of the key prefix.
--            The operations, ended by a blank one.
--            The tail: the quotas whose balances were sent, how each key is backed up, which keys may be long
--            balances, the entries' dimensions, each RULE, the tail's own position, and the number of keys before
--            the sets of holds.
-- ARGV[2]    with the ledger on, the era of the data that the sender has verified
-- ARGV[3,4]  to redo a batch, its first reply and a byte for each operation: 0 to skip it, 1 to apply it, and 2 to
--            apply it even if it is a refund whose charge is missing
-- ARGV[5]    if set, the redo waits for this sequence of the producer whose stamp is the last key
--
-- An operation is its action, its number of entries, and each ENTRY: key, rule, amount, group, balance, holds.
-- If the action has the PRICED flag, the number of entries before the pools follows (0 if none draws), and a DRAW
-- for each of those. Then KEY_FIELDS follow if it has KEYED, and formats.lua's FIELDS if it has DESCRIBED.
-- Keys and rules are given by index, with 0 for none. Sets of holds are numbered separately.
--
-- reply.lua describes the usual reply. stamp.lua and backups.lua describe those for a batch that did not run.
--
-- Takes: names (KEYS, call, unpack_struct, floor, unpack), expiry_clock (expiry_clock),
--   read_fronts (read_fronts)
-- Gives: request, rules, sequence, now, previous, purpose, position, value_count, values, cut_keys, prefix_length,
--   has_own_clock, sent_balances, backup_kinds, all_dimensions

local HEADER, RULE = '<dddHH', '<BHdddddddI4c0H'

local request, rules = ARGV[1], {}
local sequence, now, previous, purpose, prefix_length, position = unpack_struct(HEADER, request)
local rules_end = #request - 5
local tail, value_count = unpack_struct('<I4H', request, rules_end)
local sent_balances, backup_kinds, may_be_long, with_dimensions, offset =
  unpack_struct('<I4c0I4c0I4c0I4', request, tail)

-- By the position of their entry.
local all_dimensions = with_dimensions > 0 and {}
for _ = 1, with_dimensions do
  local entry_at, text
  entry_at, text, offset = unpack_struct('<I4I4c0', request, offset)
  all_dimensions[entry_at] = text
end

local values, cut_keys
if may_be_long == '' then
  values = call('MGET', unpack(KEYS, 1, value_count))
else
  --#include read_fronts
  values, cut_keys = read_fronts(may_be_long)
end

local has_own_clock = now >= 0
if not has_own_clock then
  local time = redis.pcall('TIME')
  if time[1] then
    now = time[1] * 1000 + floor(time[2] / 1000)
  else
    --#include expiry_clock
    now = expiry_clock(values[1])
  end
end

local KINDS = { 'period', 'fixed', 'trailing', 'weighted', 'bucket', 'level' }
while offset < rules_end do
  local kind, namespace_length, most, limit, start, finish, step, life, keep, ledger, rest_size, rest =
    unpack_struct(RULE, request, offset)
  offset = rest + rest_size
  -- A 17th field would double the table's size, so dispatch.lua reads the `rest` only when it is needed.
  rules[#rules + 1] = {
    kind = KINDS[kind], most = most, limit = limit, start = start, finish = finish, step = step, life = life,
    keep = keep, ledger = ledger ~= '' and ledger, name_at = prefix_length + namespace_length + 1, rest = rest,
    current = false, reset = false, idle = false, min_expiry = false,
  }
end
