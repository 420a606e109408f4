-- Reads one operation from the request, runs it under the full rules, and adds its outcome to the reply.
--
-- Takes: names (pack, unpack_struct, min, format, HEAD_SIZE, ENTRY, ENTRY_SIZE, KEY_FIELDS, KEYED, DESCRIBED,
--   PRICED), formats (formats), request
--   (request, rules, now, position, values, all_dimensions), reply (parts, size, pack_numbers), storage (decoded),
--   journal (new_line), algorithms (work, algorithms), distinct (distinct), counter (op, entries, counter_at,
--   save_counter, result_of, must_wait, open_balance, open_counter, plan_usage, paid_usage, reading), apply_operation
--   (APPLIED, REFUSED, OVERFLOW, AGAIN, REPLAYED, DAMAGED, operations, bare, run_once), damage (damaged_key), stamp
--   (read_stamp), records (read_marker, set_owner, other_owners)
-- Gives: run, redo, plain_counter, add

-- Reads the rest of a rule: its flags, ceiling, rate, block time, and then any rollover and low-balance levels.
local function open_rule(rule)
  if rule.algorithm then return rule end
  local flags, rare
  flags, rule.ceiling, rule.rate, rule.block_for, rare = unpack_struct('<BdddI4c0', request, rule.rest)
  if rare ~= '' then
    local periods, most, length, offset = unpack_struct('<ddd', rare)
    local levels = {}
    for at = offset, #rare, 8 do levels[#levels + 1] = unpack_struct('<d', rare, at) end
    rule.rollover = periods > 0 and { periods = periods, max = most, length = length }
    rule.low_balance = levels[1] and levels
  end
  rule.billed, rule.guessed = flags % 2 == 1, flags >= 2
  rule.algorithm = algorithms[rule.kind](rule)
  return rule
end

local TYPES =
  { 'charge', 'charge', 'charge', 'settle', 'set', 'reset', 'refresh', 'extend', 'grant', 'revoke', 'record' }
local ENFORCEMENTS, NO_RARE_FIELDS = { 'enforce', 'force', 'check' }, {}

local FIELDS, ENTRY_FIELDS, ENTRY_FIELDS_SIZE = formats.FIELDS, formats.ENTRY_FIELDS, 24

local parsed = { [''] = NO_RARE_FIELDS }

-- Moves `position` to the next operation. Returns where the entries start, and their ENTRY_FIELDS if it has those.
local function read_operation(action, count)
  local offset = position + HEAD_SIZE
  position = offset + count * ENTRY_SIZE
  op.own, op.draws_at = count, false
  if action > PRICED then
    local own, draws_at = unpack_struct('<H', request, position)
    position = draws_at + own * formats.DRAW_SIZE
    if own > 0 then op.own, op.draws_at = own, draws_at end
  end
  local described = action % PRICED > DESCRIBED
  action = action % DESCRIBED
  op.type, op.enforcement = TYPES[action % KEYED], ENFORCEMENTS[action % KEYED]
  op.at, op.limits_at, op.reserved_at, op.is_late, op.is_present = now, now, now, false, true
  op.lease, op.keyed, op.rare = false, false, NO_RARE_FIELDS
  if action > KEYED then
    op.keyed, op.ttl, op.free_replays, op.claim, position = unpack_struct(KEY_FIELDS, request, position)
  end
  if not described then return offset end

  local at, limits_at, reserved_at, lease, rare
  at, limits_at, reserved_at, lease, op.duration, rare, position = unpack_struct(FIELDS, request, position)
  parsed[rare] = parsed[rare] or cjson.decode(rare)
  op.lease, op.rare, op.is_late, op.is_present = lease > 0 and lease, parsed[rare], at >= 0, at < 0 and limits_at < 0
  op.at = at >= 0 and min(now, at) or now
  op.limits_at = limits_at >= 0 and min(op.at, limits_at) or op.at
  op.reserved_at, op.shared_until = reserved_at >= 0 and min(op.at, reserved_at) or op.at, op.duration
  local fields = position
  position = position + count * ENTRY_FIELDS_SIZE
  return offset, fields
end

-- Gives entries their distinct subjects and their pools. Returns how many are the operation's own.
local function link_entries(count)
  local rare = op.rare
  op.total = count
  if not (op.draws_at or rare.distinct) then return count end
  for i = 1, count do
    local entry, index, pool = entries[i], rare.distinct and rare.distinct[i] or 0, 0
    if op.draws_at and i <= op.own then
      pool, entry.cost, entry.per = unpack_struct(formats.DRAW, request, op.draws_at + (i - 1) * formats.DRAW_SIZE)
    end
    entry.is_linked, entry.asked, entry.drawn = true, entry.amount + entry.held, 0
    entry.is_worked_out = entry.held > 0 and (index > 0 or pool > 0)
    if index > 0 then distinct.open(entry, index) end
    if pool > 0 then entry.pool = entries[pool] end
  end
  return op.own
end

-- Returns the reason, which may be empty, if the operation has to be sent again.
local function open_entries(count, offset, fields)
  local missing, group, rule
  for i = 1, count do
    -- Reusing the tables saves garbage collection.
    local entry = entries[i] or {}
    entry.dimensions = all_dimensions and all_dimensions[offset]
    entry.index, rule, entry.amount, group, entry.balance_index, entry.holds, offset =
      unpack_struct(ENTRY, request, offset)
    entry.held, entry.guaranteed, entry.unchecked, entry.priced = 0, 0, 0, 0
    if entry.is_linked then
      entry.pool, entry.due, entry.distinct = false, false, false
      entry.is_counted, entry.is_worked_out, entry.is_linked = false, false, false
    end
    if fields then
      entry.held, entry.guaranteed, entry.unchecked, fields = unpack_struct(ENTRY_FIELDS, request, fields)
    end
    rule = open_rule(rules[rule])
    entries[i], entry.rule = entry, rule

    if rule.finish > 0 and (now < rule.start or (now >= rule.finish and not op.is_late)) then
      missing = missing or ''
    else
      open_counter(entry, group)
      if not open_balance(entry) then missing = 'holds' end
    end
  end
  return missing
end

local NOT_PLAIN = pack('<d', -1)
local OUTCOME_HEADS = { [APPLIED] = NOT_PLAIN .. '\0', [REFUSED] = NOT_PLAIN .. '\1', [OVERFLOW] = NOT_PLAIN .. '\5' }

local function apply(count)
  local verdict, outcome
  if op.rare.slot then verdict, outcome = run_once(count, op.rare.slot)
  else verdict, outcome = operations[op.type](count) end
  if op.type == 'record' and op.rare.audit and verdict == APPLIED then
    for _, audit in ipairs(op.rare.audit) do new_line('c\t' .. audit .. format('\t%d\t0', now)) end
  end
  if outcome then return outcome end

  local pieces = { OUTCOME_HEADS[verdict] }
  for i = 1, count do
    pieces[i + 1] = reading(entries[i])
    if op.rare.audit and verdict == APPLIED then
      new_line('c\t' .. op.rare.audit[i] .. format('\t%d\t%d', now, result_of(entries[i]).moved))
    end
  end
  return count == 1 and pieces[1] .. pieces[2] or table.concat(pieces)
end

-- Whether the operation has a large counter or balance.
local function has_large_value(count, offset)
  for nth = 0, count - 1 do
    local index, _, _, _, balance = unpack_struct(ENTRY, request, offset + nth * ENTRY_SIZE)
    if work.is_large(values[index]) or work.is_large(values[balance]) then return true end
  end
end

-- Whether it takes back a charge that another process may have yet to redo or cancel.
local function lacks_charge(count)
  local undoes = op.rare.undoes
  if undoes then return read_stamp(values[undoes.key]) < undoes.sequence end
  for i = 1, op.rare.once and op.rare.origins and count or 0 do
    local entry = entries[i]
    if entry.distinct and not entry.is_counted then return true end
    if entry.rule.billed and plan_usage(entry) + paid_usage(entry) < -entry.amount then return true end
  end
end

local function decide(count, offset, fields)
  local missing = must_wait() and has_large_value(count, offset) and 'busy' or open_entries(count, offset, fields)
  -- Redis has lost the charge since its sender asked about it, so the sender has to ask again.
  missing = missing or op.rare.undoes and lacks_charge(count) and ''
  return missing and select(2, bare(AGAIN, now, missing)) or apply(link_entries(count))
end

local function run(action, count)
  local is_done, outcome = pcall(decide, count, read_operation(action, count))
  if not is_done then outcome = select(2, bare(DAMAGED, now, damaged_key(count, outcome))) end
  if size > 0 then pack_numbers() end
  parts[#parts + 1] = outcome
end

-- Its caller went ahead at `at`, so the operation is now late usage, which nothing refuses.
local function apply_late(at, may_wait, count, offset, fields)
  op.at, op.is_late, op.is_present = min(op.at, at), true, false
  op.limits_at, op.reserved_at = min(op.limits_at, at), min(op.reserved_at, at)
  open_entries(count, offset, fields)
  count = link_entries(count)
  if op.enforcement == 'enforce' then
    op.enforcement = 'force'
    for i = 1, count do entries[i].unchecked = entries[i].amount end
  end
  if may_wait and lacks_charge(count) then return true end
  -- A redone replay has `once`, and charged nothing in the first place.
  if apply(count):byte(#NOT_PLAIN + 1) ~= 128 + REPLAYED or op.rare.once then return end
  local _, owner, memo = unpack_struct('<I4c0I4c0I4c0', op.claim)
  local marker = read_marker(op.keyed)
  if other_owners(marker, owner) then return end
  set_owner(op.keyed, marker, marker.owner .. ' ' .. owner)
  return false, memo
end

-- For a batch that Redis has lost: applies the operation again if it was applied then, at `at`. Returns
-- true if it has to wait, or false and its memo if a retry has taken its key.
local function redo(action, count, at, may_wait)
  local offset, fields = read_operation(action, count)
  if not at then return end
  op.is_redo = true
  local is_done, result, memo = pcall(apply_late, at, may_wait, count, offset, fields)
  op.is_redo = false
  if is_done then return result, memo end
  damaged_key(count, result)
end

-- For the shortcut: the decoded counter, if its algorithm alone can decide a charge.
local function plain_counter(index, rule)
  if rule.kind == 'period' or rule.kind == 'fixed' and not rule.current then return end
  local value = values[index]
  if value and #value > work.LARGE_VALUE and work.is_over() then return end
  local counter = decoded[index] or counter_at(index)
  if counter.extra or counter.periods then return end
  open_rule(rule)
  return counter
end

local function add(index, counter, rule, amount)
  rule.algorithm.add(counter, now, amount)
  save_counter(index, rule)
end
