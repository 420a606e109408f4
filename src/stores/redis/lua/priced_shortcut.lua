-- The fast path for a charge that has rollover or a pool. A counter with a note, which notes.lua describes, is
-- charged from that. Any other has to qualify for the plain shortcut.
--
-- Each entry is checked, then the ones after it, and only then is it written. Pools come last, so by their turn
-- their price is known.
--
-- Takes: names (pack, unpack_struct, max, min, sub, NEVER, HEAD_SIZE, ENTRY_SIZE, PLAIN_ENTRY, KEY_FIELDS, CHECK,
--   KEYED, FRONT), formats (formats), request (request, rules, now, position, values, all_dimensions),
--   reply (parts, numbers, size, pack_numbers), storage (decoded, lasts, write, write_marker),
--   journal (journal_plain), shortcut (has_related, dimensions_of, shortcut), prices (prices)
-- Gives: priced_shortcut

local DRAW, DRAW_SIZE = formats.DRAW, formats.DRAW_SIZE
local NOTE_TAG, NOTED_DRAW = formats.NOTE_TAG, formats.NOTED_DRAW
local NOTED, NOTE_AT, DRAWS_AT = FRONT .. formats.NOTE, 42, 74
local NOTED_AND_DRAW = NOTED .. NOTED_DRAW

-- A flag, the usage, the reset time, what is covered, the credits, what has moved, and the id of a draw. If there is
-- an id, the number before it is the units drawn instead. The pool's reading follows if the flag is WITH_POOL.
local BRIEF_READING, ALONE, WITH_POOL = '<BdddddBc0', 3, 4
local APPLIED_HEAD = pack('<dB', -1, 0)

-- A draw rewrites the value. The full rules empty a long note, and keep count of the work on a large value.
local LONGEST_NOTE, LONGEST_VALUE = 400, 4096

-- Of the current operation. `own` is the number of entries before the pools, or 0 if none of them draws.
local is_write, own, draws_at
local dues, readings = {}, {}

-- Takes the draw with this id out of a note. Returns its units, the value from the note's other draws on, and the
-- note's length once the draw is back.
local function without_draw(value, length, id)
  local offset = DRAWS_AT
  while offset < NOTE_AT + length do
    local other, units, after = unpack_struct(NOTED_DRAW, value, offset)
    if other == id then
      return units, offset == DRAWS_AT and sub(value, after) or sub(value, DRAWS_AT, offset - 1) .. sub(value, after),
        length
    end
    offset = after
  end
  return 0, sub(value, DRAWS_AT), length + #pack(NOTED_DRAW, #id, id, 0)
end

-- Like `shortcut`, but it leaves each entry's reading in `readings`.
local function charge_entry(self, _, count, nth, index, rule_index, amount, related)
  local writes, moved, pool, cost, per = is_write, 0, 0, 0, 0
  if nth <= own then
    pool, cost, per = unpack_struct(DRAW, request, draws_at + (nth - 1) * DRAW_SIZE)
    if pool > 0 and pool <= own then return end
  elseif own > 0 then
    amount, moved, writes = dues[nth], dues[nth], writes and dues[nth] > 0
  end

  local rule, value = rules[rule_index], values[index]
  local used, start, expiry, finish, limit, length, tag, rolled_until, planned, prepaid
  if value and #value >= DRAWS_AT and rule.kind == 'period' then
    used, start, expiry, finish, limit, length, tag, rolled_until, planned, prepaid = unpack_struct(NOTED, value)
  end
  if tag ~= NOTE_TAG or length == 0 then
    if not shortcut(self, writes, count, nth, index, rule_index, amount, related) then return end
    used, finish = numbers[size + 2 * nth - 1], numbers[size + 2 * nth]
    readings[nth] = pack(BRIEF_READING, pool > 0 and WITH_POOL or ALONE, used, finish, 0, 0, moved, 0, '')
    if pool > 0 then readings[nth] = readings[nth] .. readings[pool] end
    return true
  end

  if start ~= rule.current or finish ~= rule.reset or limit ~= rule.limit or expiry < rule.min_expiry
    or decoded[index] or writes and amount <= 0 or related > 0 and has_related(related) then return end
  used = lasts[index] or used
  local own_until = limit > planned and rolled_until + limit - planned or rolled_until
  local drawn, id, units, rest = 0, false, 0, ''
  -- `most` is below the limit by what has to remain for the balance not to be low.
  if amount > own_until - used - (limit - rule.most) then
    if pool == 0 or rule.most ~= limit or prepaid < 0 or amount > NEVER - used then return end
    local price
    drawn = amount - max(0, own_until - used)
    price, prepaid = prices.of(drawn, cost, per, prepaid)
    dues[pool] = dues[pool] + price
    if writes then
      if length > LONGEST_NOTE or #value > LONGEST_VALUE then return end
      id = prices.id(cost, per)
      units, rest, length = without_draw(value, length, id)
    end
  end
  if nth < count and not self(self, writes, count, nth + 1,
    unpack_struct(PLAIN_ENTRY, request, position + HEAD_SIZE + nth * ENTRY_SIZE)) then return end

  if writes then
    local rolled = used < rolled_until and min(amount, rolled_until - used) or 0
    used = used + amount
    if id then
      write(index, pack(NOTED_AND_DRAW, used, start, expiry, finish, limit, length, tag, rolled_until, planned, prepaid,
        #id, id, units + drawn) .. rest, expiry)
    else
      lasts[index] = used
    end
    if rule.ledger then
      journal_plain(rule, index, amount - rolled - drawn, rolled + drawn, all_dimensions and dimensions_of(nth))
    end
  end

  local covered, credits = used - planned, rolled_until - used
  if credits < 0 then covered, credits = covered - (used < own_until and used or own_until) + rolled_until, 0 end
  local reading = pack(BRIEF_READING, pool > 0 and WITH_POOL or ALONE, used, finish, covered, credits,
    id and drawn or moved, id and #id or 0, id or '')
  readings[nth] = pool > 0 and reading .. readings[pool] or reading
  return true
end

-- Returns the next operation's position, if it has decided this one.
local function priced_shortcut(action, count, index, rule_index, amount, related)
  own, draws_at = unpack_struct('<H', request, position + HEAD_SIZE + count * ENTRY_SIZE)
  is_write = action ~= CHECK
  local after, key, ttl, claim, _ = draws_at + own * DRAW_SIZE
  if action > KEYED then
    key, ttl, _, claim, after = unpack_struct(KEY_FIELDS, request, after)
    if values[key] then return end
  end
  for nth = own + 1, count do dues[nth] = 0 end
  if not charge_entry(charge_entry, is_write, count, 1, index, rule_index, amount, related) then return end

  local named = own > 0 and own or count
  local text = named == 1 and readings[1] or table.concat(readings, '', 1, named)
  if key then write_marker(key, now + ttl, now, claim, text) end
  if size > 0 then pack_numbers() end
  local place = #parts
  parts[place + 1], parts[place + 2] = APPLIED_HEAD, text
  return after
end
