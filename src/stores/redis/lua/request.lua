-- Reads the request and every key, and returns early if the batch must not run.
--
-- KEYS[1]   the producer's last batch: its sequence number and reply
-- KEYS[2]   the list of quotas that have balances
-- KEYS[3,4] the journal's head and entries, if the ledger is on
-- KEYS[..]  every counter, balance and marker that the operations use, and then the sets of holds
-- ARGV[1]   HEADER: sequence, time (-1 to use the server's), purpose, length of the key prefix.
--           The operations, ended by a blank one.
--           The tail: the quotas whose balances were sent, each RULE, the tail's own position, and the
--           number of keys before the sets of holds.
--
-- An operation is its action, its number of entries, and each ENTRY: key, rule, amount, group, balance, holds.
-- KEY_FIELDS follow if the action has the KEYED flag, and dispatch.lua's FIELDS if it has DESCRIBED.
-- Keys and rules are given by index, with 0 for none. Sets of holds are numbered separately.
--
-- reply.lua describes the usual reply. A sequence number alone means that the batch did not run and never
-- will. An array holds the value of KEYS[2], and asks for the batch again with those balances.
--
-- Takes: names (KEYS, call, pack, unpack_struct, floor, unpack)
-- Gives: PRODUCER_TTL, request, rules, sequence, now, prefix_length, position, value_count, values, has_own_clock

local HEADER, RULE, RULE_REST_SIZE = '<ddHH', '<BHdddddddI4c0', 25
local JOURNALED, CANCEL = 1, 2
local PRODUCER_TTL = '172800000'

local request, rules = ARGV[1], {}
local sequence, now, purpose, prefix_length, position = unpack_struct(HEADER, request)
local rules_end = #request - 5
local tail, value_count = unpack_struct('<I4H', request, rules_end)
local values = call('MGET', unpack(KEYS, 1, value_count))

if values[1] then
  local last = unpack_struct('<d', values[1])
  if last == sequence then return values[1] end
  if last > sequence then return pack('<d', sequence) end
end

if purpose == CANCEL then
  local stamp = pack('<d', sequence)
  call('SET', KEYS[1], stamp, 'PX', PRODUCER_TTL)
  return stamp
end

if purpose == JOURNALED and not values[3] then
  return redis.error_reply('REBUILD the counters are being restored from the ledger')
end

local sent_balances, offset = unpack_struct('<I4c0', request, tail)
if (values[2] or '') ~= sent_balances then
  for quota in (values[2] or ''):gmatch(' [^ ]+') do
    if not (sent_balances .. ' '):find(quota .. ' ', 1, true) then return { values[2] } end
  end
  call('SET', KEYS[2], sent_balances)
end

local has_own_clock = now >= 0
if not has_own_clock then
  local time = call('TIME')
  now = time[1] * 1000 + floor(time[2] / 1000)
end

local KINDS = { 'period', 'fixed', 'trailing', 'weighted', 'bucket', 'level' }
while offset < rules_end do
  local kind, namespace_length, most, limit, start, finish, step, life, keep, ledger, rest =
    unpack_struct(RULE, request, offset)
  offset = rest + RULE_REST_SIZE
  -- A 17th field would double the table's size, so dispatch.lua reads the `rest` only when it is needed.
  rules[#rules + 1] = {
    kind = KINDS[kind], most = most, limit = limit, start = start, finish = finish, step = step, life = life,
    keep = keep, ledger = ledger ~= '' and ledger, name_at = prefix_length + namespace_length + 1, rest = rest,
    current = false, reset = false, idle = false, min_expiry = false,
  }
end
