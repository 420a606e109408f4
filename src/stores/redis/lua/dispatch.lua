-- Reads one operation from the request, runs it under the full rules, and adds its outcome to the reply.
--
-- Takes: names (pack, unpack_struct, min, format, HEAD_SIZE, ENTRY, ENTRY_SIZE, KEY_FIELDS, KEYED, DESCRIBED),
--   request (request, rules, now, position), reply (parts, size, pack_numbers), storage (decoded),
--   journal (new_line), algorithms (algorithms), counter (op, counter_at, save_counter, result_of, open_balance,
--   open_counter, reading), apply_operation (APPLIED, REFUSED, OVERFLOW, AGAIN, entries, operations, bare)
-- Gives: run, plain_counter, add

-- Reads the rest of a rule: its flags, ceiling, rate and block time.
local function open_rule(rule)
  if rule.algorithm then return rule end
  local flags
  flags, rule.ceiling, rule.rate, rule.block_for = unpack_struct('<Bddd', request, rule.rest)
  rule.billed, rule.guessed = flags % 2 == 1, flags >= 2
  rule.algorithm = algorithms[rule.kind](rule)
  return rule
end

local TYPES =
  { 'charge', 'charge', 'charge', 'settle', 'set', 'reset', 'refresh', 'extend', 'grant', 'revoke', 'record' }
local ENFORCEMENTS, NO_RARE_FIELDS = { 'enforce', 'force', 'check' }, {}

-- The fields of a DESCRIBED operation: three times (-1 for none), the lease's key and duration, and the
-- rarely used fields as JSON. Three doubles follow for each entry: held, guaranteed and unchecked.
local FIELDS = '<dddHdI4c0'

local parsed = { [''] = NO_RARE_FIELDS }

-- Returns whether the operation is DESCRIBED.
local function read_operation(action)
  local described = action > DESCRIBED
  action = action % DESCRIBED
  op.type, op.enforcement = TYPES[action % KEYED], ENFORCEMENTS[action % KEYED]
  op.at, op.limits_at, op.reserved_at, op.is_late, op.is_present = now, now, now, false, true
  op.lease, op.keyed, op.rare = false, false, NO_RARE_FIELDS
  if action > KEYED then
    op.keyed, op.ttl, op.free_replays, op.claim, position = unpack_struct(KEY_FIELDS, request, position)
  end
  if not described then return end

  local at, limits_at, reserved_at, lease, rare
  at, limits_at, reserved_at, lease, op.duration, rare, position = unpack_struct(FIELDS, request, position)
  parsed[rare] = parsed[rare] or cjson.decode(rare)
  op.lease, op.rare, op.is_late, op.is_present = lease > 0 and lease, parsed[rare], at >= 0, at < 0 and limits_at < 0
  op.at = at >= 0 and min(now, at) or now
  op.limits_at = limits_at >= 0 and min(op.at, limits_at) or op.at
  op.reserved_at = reserved_at >= 0 and min(op.at, reserved_at) or op.at
  return true
end

-- Returns the reason, which may be empty, if the operation has to be sent again.
local function open_entries(count, offset, described)
  local missing, group, rule
  for i = 1, count do
    -- Reusing the tables saves garbage collection.
    local entry = entries[i] or {}
    entry.index, rule, entry.amount, group, entry.balance_index, entry.holds, offset =
      unpack_struct(ENTRY, request, offset)
    entry.held, entry.guaranteed, entry.unchecked = 0, 0, 0
    if described then
      entry.held, entry.guaranteed, entry.unchecked, position = unpack_struct('<ddd', request, position)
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

local function run(action, count)
  -- Reading the fields after the entries advances `position` to the next operation.
  local offset = position + HEAD_SIZE
  position = offset + count * ENTRY_SIZE
  local described = read_operation(action)
  local missing = open_entries(count, offset, described)
  local verdict, outcome
  if missing then verdict, outcome = bare(AGAIN, now, missing) else verdict, outcome = operations[op.type](count) end

  if size > 0 then pack_numbers() end
  local slot = #parts + 1
  parts[slot] = outcome or OUTCOME_HEADS[verdict]
  if outcome then return end
  for i = 1, count do
    parts[slot + i] = reading(entries[i])
    if op.rare.audit and verdict == APPLIED then
      new_line('c\t' .. op.rare.audit[i] .. format('\t%d\t%d', now, result_of(entries[i]).moved))
    end
  end
end

-- For the shortcut: the decoded counter, if its algorithm alone can decide a charge.
local function plain_counter(index, rule)
  if rule.kind == 'period' or rule.kind == 'fixed' and not rule.current then return end
  local counter = decoded[index] or counter_at(index)
  if counter.extra or counter.periods then return end
  open_rule(rule)
  return counter
end

local function add(index, counter, rule, amount)
  rule.algorithm.add(counter, now, amount)
  save_counter(index, rule)
end
