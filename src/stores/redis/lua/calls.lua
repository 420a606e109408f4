-- Runs any one call in full. This file and those before it, back to meters.lua, make up the body of
-- `load_operations`, so a batch that does not need them does not pay for defining them.

local function open_rule(rule)
  rule.meter = rule.meter or meters[rule.kind](rule)
  return rule
end

local TYPES = { 'charge', 'charge', 'charge', 'settle', 'set', 'reset', 'refresh', 'extend', 'grant', 'revoke', 'record' }
local MODES, NO_MORE = { 'enforce', 'force', 'check' }, {}

-- What a DESCRIBED call adds: its three times, each -1 if it has none; its lease's key and duration;
-- and `more`, the fields that few operations use, as JSON. Then come three doubles for each entry:
-- held, covered and unchecked.
local FIELDS = '<dddHdI4c0'

local parsed = { [''] = NO_MORE }

-- Returns whether the call is DESCRIBED.
local function read_operation(action)
  local described = action > DESCRIBED
  action = action % DESCRIBED
  op.type, op.mode = TYPES[action % KEYED], MODES[action % KEYED]
  op.at, op.limits_at, op.reserved_at, op.is_late, op.is_present = now, now, now, false, true
  op.lease, op.keyed, op.more = false, false, NO_MORE
  if action > KEYED then
    op.keyed, op.ttl, op.free_replays, op.claim, position = unpack_struct(KEY_FIELDS, calls, position)
  end
  if not described then return end

  local at, limits_at, reserved_at, lease, more
  at, limits_at, reserved_at, lease, op.duration, more, position = unpack_struct(FIELDS, calls, position)
  parsed[more] = parsed[more] or cjson.decode(more)
  op.lease, op.more, op.is_late, op.is_present = lease > 0 and lease, parsed[more], at >= 0, at < 0 and limits_at < 0
  op.at = at >= 0 and min(now, at) or now
  op.limits_at = limits_at >= 0 and min(op.at, limits_at) or op.at
  op.reserved_at = reserved_at >= 0 and min(op.at, reserved_at) or op.at
  return true
end

local MARKS = { [APPLIED] = '\0', [REFUSED] = '\1', [OVERFLOW] = '\5' }

-- Returns why the call has to be sent again, if it has to.
local function open_entries(count, offset, described)
  local missing, group, rule
  for i = 1, count do
    -- Entry tables are used again by each call, which spares the collector.
    local entry = entries[i] or {}
    entry.index, rule, group, entry.balance_index, entry.holds, entry.amount, offset =
      unpack_struct(ENTRY, calls, offset)
    entry.held, entry.covered, entry.unchecked = 0, 0, 0
    if described then entry.held, entry.covered, entry.unchecked, position = unpack_struct('<ddd', calls, position) end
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

local function add_outcome(outcome)
  if size > 0 then pack_numbers() end
  local count = #parts
  parts[count + 1], parts[count + 2] = NOT_PLAIN, outcome
end

local function run(action, count)
  -- `position` moves on through what follows the entries, and ends at the next call.
  local offset = position + HEAD_SIZE
  position = offset + count * ENTRY_SIZE
  local described = read_operation(action)
  local missing = open_entries(count, offset, described)
  if missing then return add_outcome(select(2, bare(AGAIN, now, missing))) end

  local verdict, outcome = operations[op.type](count)
  if outcome then return add_outcome(outcome) end
  outcome = MARKS[verdict]
  for i = 1, count do
    outcome = outcome .. reading(entries[i])
    if op.more.audit and verdict == APPLIED then
      new_line('c\t' .. op.more.audit[i] .. format('\t%d\t%d', now, result_of(entries[i]).moved))
    end
  end
  add_outcome(outcome)
end

-- For shortcut.lua: a counter that needs nothing but its meter, and a charge to one.
local function plain_counter(index, rule)
  if rule.kind == 'period' or rule.kind == 'fixed' and not rule.current then return end
  local counter = decoded[index] or counter_at(index)
  if counter.extra or counter.periods then return end
  open_rule(rule)
  return counter
end

local function add(index, counter, rule, amount)
  rule.meter.add(counter, now, amount)
  save_counter(index, counter, rule)
end

full = { run = run, plain_counter = plain_counter, add = add, write_changed = write_changed }
return full
