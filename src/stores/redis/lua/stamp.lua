-- Returns early if the batch must not run.
--
-- A producer's stamp is the reply to its last batch. After a cancellation it is three numbers instead: the
-- cancelled sequence, -1, and the last sequence that ran.
--
-- A number alone as the reply is that last sequence, and means that this batch did not run and never will.
-- { 'balances', list } asks for the batch again with the balances of those quotas, and { 'early' } for a redo that
-- came before the one that it follows.
--
-- Takes: names (KEYS, call, pack, unpack_struct, NEVER), request (now, sequence, previous, purpose, values,
--   sent_balances), storage (write)
-- Gives: REDO, stamp, read_stamp

local CANCEL, REDO = 1, 2

-- Set if it is not to be this run's reply.
local stamp

-- The last sequence that was run or cancelled, and the last that was run.
local function read_stamp(value)
  if not value then return 0, 0 end
  local last, time = unpack_struct('<dd', value)
  return last, time < 0 and unpack_struct('<d', value, 17) or last
end

local last, applied = read_stamp(values[1])

if applied < previous and purpose ~= CANCEL then
  return redis.error_reply('LOST Redis has lost writes that it acknowledged')
end

if purpose == REDO then
  if applied >= sequence or last == sequence then return pack('<d', applied) end
  if ARGV[5] and select(2, read_stamp(call('GET', KEYS[#KEYS]))) < tonumber(ARGV[5]) then return { 'early' } end
  stamp = last > sequence and pack('<ddd', last, -1, sequence) or ARGV[3]
  -- A new master's clock may be behind, and the batch's windows must have begun.
  now = math.max(now, (unpack_struct('<d', ARGV[3], 9))) -- luacheck: ignore 311
else
  if last == sequence and applied == sequence and values[1] then return values[1] end
  if last >= sequence then return pack('<d', applied) end
  if purpose == CANCEL then stamp = pack('<ddd', sequence, -1, applied) end
end

if (values[2] or '') ~= sent_balances then
  local list = sent_balances
  for quota in (values[2] or ''):gmatch(' [^ ]+') do
    if not (sent_balances .. ' '):find(quota .. ' ', 1, true) then
      if not stamp then return { 'balances', values[2] } end
      list = list .. quota
    end
  end
  write(2, list, NEVER)
end
