-- Runs any one call in full. This file and those before it, back to meters.lua, make up the body of
-- `load_operations`, so a batch that does not need them does not pay for defining them.

local function open_rule(rule)
  rule.meter = rule.meter or meters[rule.kind](rule)
  return rule
end

local TYPES = { 'charge', 'charge', 'charge', 'settle', 'set', 'extend', 'grant', 'revoke', 'note' }
local MODES, NO_MORE = { 'enforce', 'force', 'check' }, {}

-- What a DESCRIBED call adds: its time or -1, its lease's key and duration, and `more` as JSON. Then
-- comes a double for each entry: what it holds.
local FIELDS = '<dHdI4c0'

-- One table serves each call in turn. `more` has the fields that few operations use.
local op, decoded = {}, { [''] = NO_MORE }

-- Returns whether the call is DESCRIBED.
local function read_operation(action)
  local described = action > DESCRIBED
  action = action % DESCRIBED
  op.type, op.mode = TYPES[action % KEYED], MODES[action % KEYED]
  op.at, op.lease, op.keyed, op.more = false, false, false, NO_MORE
  if action > KEYED then
    op.keyed, op.ttl, op.free_replays, op.claim, position = unpack_struct(KEY_FIELDS, calls, position)
  end
  if not described then return end

  local at, lease, more
  at, lease, op.duration, more, position = unpack_struct(FIELDS, calls, position)
  decoded[more] = decoded[more] or cjson.decode(more)
  op.at, op.lease, op.more = at >= 0 and at, lease > 0 and lease, decoded[more]
  return true
end

local MARKS = { [APPLIED] = '\0', [REFUSED] = '\1', [OVERFLOW] = '\5' }

-- Returns why the call has to be sent again, if it has to.
local function open_entries(count, offset, described)
  local missing, group, rule
  for i = 1, count do
    -- Entry tables are used again by each call, which spares the collector.
    local entry = entries[i] or {}
    entry.index, rule, group, entry.holds, entry.amount, offset = unpack_struct(ENTRY, calls, offset)
    if described then entry.held, position = unpack_struct('<d', calls, position) else entry.held = 0 end
    local counter = counters[entry.index] or counter_at(entry.index)
    rule = open_rule(rules[rule])
    entries[i], entry.counter, entry.rule, entry.meter, entry.result = entry, counter, rule, rule.meter, false

    if rule.kind == 'period' and (now < rule.start or (now >= rule.finish and not op.at)) then
      missing = missing or ''
    else
      if group > 0 and (values[group] or counters[group]) then follow_group(counter, group) end
      if counter.extra and not bring_up_to_date(entry, counter.extra) then missing = 'holds' end
      entry.used = rule.meter.usage(counter)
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

  local verdict, outcome = operations[op.type](op, count)
  if outcome then return add_outcome(outcome) end
  outcome = MARKS[verdict]
  for i = 1, count do
    outcome = outcome .. reading(entries[i])
    if op.more.audit and verdict == APPLIED then
      new_line('!' .. op.more.audit, now, result_of(entries[i]).moved, 0)[2] = KEYS[entries[i].index]
    end
  end
  add_outcome(outcome)
end

-- For shortcut.lua: a counter that needs nothing but its meter, and a charge to one.
local function plain_counter(index, rule)
  local counter = counters[index] or counter_at(index)
  if counter.extra or rule.kind == 'period' and not rule.current then return end
  open_rule(rule)
  return counter
end

local function add(index, counter, rule, amount)
  rule.meter.add(counter, now, amount)
  save_counter(index, counter, rule)
end

full = { run = run, plain_counter = plain_counter, add = add, write_counters = write_counters }
return full
