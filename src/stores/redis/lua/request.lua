-- Opens a batch. The files after this one are joined to it and share its locals.
--
-- KEYS[1]   the lane: the sequence and the reply of its last batch
-- KEYS[2]   the list of the quotas that have balances
-- KEYS[3,4] the journal's head and its lines, when the ledger is on
-- KEYS[..]  every counter, balance, set of holds and receipt that the operations name
-- ARGV[1]   a HEADER: sequence, time (-1 for the server's), purpose, the length of the keys' prefix.
--           Then the calls and a blank call. Then the tail: the quotas whose balances were sent, each
--           RULE, and the position of the tail.
--
-- A call is its action and its number of entries; each ENTRY: key, rule, group, balance, holds,
-- amount; its KEY_FIELDS if the action has KEYED added; and what calls.lua describes if it has
-- DESCRIBED added. Keys and rules are given by index, with 0 for none.
--
-- Reply: see reply.lua. The sequence alone means that the batch did not run and never will. An
-- array has the list of KEYS[2], and means that the batch has to be sent again with those balances.

local HEADER, RULE = '<ddHH', '<BBHdddddddddI4c0'
local JOURNALED, CANCEL = 1, 2
local LANE_TTL = '172800000'

local calls, rules = ARGV[1], {}
local sequence, now, purpose, prefix_length, position = unpack_struct(HEADER, calls)
local values = call('MGET', unpack(KEYS))

if values[1] then
  local last = unpack_struct('<d', values[1])
  if last == sequence then return values[1] end
  if last > sequence then return pack('<d', sequence) end
end

if purpose == CANCEL then
  local stamp = pack('<d', sequence)
  call('SET', KEYS[1], stamp, 'PX', LANE_TTL)
  return stamp
end

if purpose == JOURNALED and not values[3] then
  return redis.error_reply('REBUILD the counters are being restored from the ledger')
end

local rules_end = #calls - 7
local balanced, offset = unpack_struct('<I4c0', calls, (unpack_struct('<d', calls, rules_end)))
if (values[2] or '') ~= balanced then
  for quota in (values[2] or ''):gmatch(' [^ ]+') do
    if not (balanced .. ' '):find(quota .. ' ', 1, true) then return { values[2] } end
  end
  call('SET', KEYS[2], balanced)
end

local has_own_clock = now >= 0
if not has_own_clock then
  local time = call('TIME')
  now = time[1] * 1000 + floor(time[2] / 1000)
end

local KINDS = { 'period', 'fixed', 'trailing', 'weighted', 'bucket', 'level' }
while offset < rules_end do
  local kind, flags, stem, limit, ceiling, start, finish, step, life, rate, block_for, keep, ledger
  kind, flags, stem, limit, ceiling, start, finish, step, life, rate, block_for, keep, ledger, offset =
    unpack_struct(RULE, calls, offset)
  rules[#rules + 1] = {
    kind = KINDS[kind], limit = limit, ceiling = ceiling, start = start, finish = finish, step = step,
    life = life, rate = rate, block_for = block_for, keep = keep, ledger = ledger ~= '' and ledger,
    billed = flags % 2 == 1, guessed = flags >= 2, name_at = prefix_length + stem + 1,
    meter = false, most = false, current = false, reset = false, expiry = false, renews = false,
  }
end
