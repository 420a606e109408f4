-- Decodes and encodes counters, balances and markers. docs/storage.md describes the bytes, and ../values.ts
-- writes the same ones.
--
-- A tally has its newest bucket (last, at), the total and first time of the older ones (sum, first) and, in a
-- trailing window, those buckets themselves (older, count). A counter is a tally plus an optional `extra` and
-- its periods, which stay `packed` until they are needed.
--
-- Takes: names (pack, unpack_struct, sub, NEVER, SHORT, SHORT_SIZE, FRONT), request (now, values), storage (write)
-- Gives: new_tally, extra_of, decode_counter, decode_periods, encode_periods, encode_counter, decode_balance,
--   encode_balance, marker_time, read_marker, add_replays, delete_marker

local LONG, EXTRA, PERIODS_HEAD = FRONT .. 'c0I3c0I3', '<ddddddI3c0', '<dB'

local function new_tally(value)
  local last, at, first, sum, extra, packed, count, older = 0, 0, 0, 0, '', '', 0, ''
  if value and #value == SHORT_SIZE then
    last, at = unpack_struct(SHORT, value)
  elseif value then
    local _, offset
    last, at, _, first, sum, extra, packed, count, offset = unpack_struct(LONG, value)
    if count > 0 then older = sub(value, offset) end
  end
  return {
    last = last, at = at, first = first, sum = sum, count = count, older = older,
    extra = extra ~= '' and extra, packed = packed,
  }
end

local function encode_tally(t, expires_at, extra, packed)
  if t.first == 0 and t.sum == 0 and extra == '' and packed == '' then
    return pack(SHORT, t.last, t.at, expires_at)
  end
  return pack(LONG, t.last, t.at, expires_at, t.first, t.sum, #extra, extra, #packed, packed, t.count) .. t.older
end

local function new_extra(generation, resets, last_reset_at, seen, blocked_until, blocked_ceiling, paid)
  return {
    generation = generation, resets = resets, last_reset_at = last_reset_at, seen = seen,
    blocked_until = blocked_until, blocked_ceiling = blocked_ceiling, paid = paid ~= '' and new_tally(paid),
  }
end

local function extra_of(counter)
  counter.extra = counter.extra or new_extra(0, 0, 0, 0, 0, 0, '')
  return counter.extra
end

local function decode_counter(value)
  local counter = new_tally(value)
  if counter.extra then counter.extra = new_extra(unpack_struct(EXTRA, counter.extra)) end
  return counter
end

local function decode_periods(counter)
  local periods = {}
  if counter.packed == '' then return periods end
  local _, is_long, offset = unpack_struct(PERIODS_HEAD, counter.packed)
  for i, p in ipairs(cmsgpack.unpack(sub(counter.packed, offset))) do
    local id = p[1]
    periods[i] = {
      id = id, finish = id + p[2], used = p[3], limit = p[4], first_at = p[5] and id + p[5] or NEVER,
      changed_at = id + p[6], overage = p[7] or 0, payments = p[8] or {}, start = id + (p[9] or 0),
      aliases = p[10] or {}, last_reset_at = p[11] or 0, generation = p[12] or 0, cleared = p[13] or 0,
      cleared_payments = p[14] or {},
    }
  end
  -- The shortcut updates only the counter's `last`, so that is the latest period's true usage.
  if is_long == 1 then periods[#periods].used = counter.last end
  return periods
end

local function encode_periods(periods, kept_until, is_long)
  local list = {}
  for i, p in ipairs(periods) do
    local id = p.id
    local fields = { id, p.finish - id, p.used, p.limit, p.first_at < NEVER and p.first_at - id, p.changed_at - id }
    local is_rare = p.start ~= id or p.aliases[1] or p.generation > 0
    if is_rare or p.overage > 0 or p.payments[1] then fields[7], fields[8] = p.overage, p.payments end
    if is_rare then
      fields[9], fields[10], fields[11], fields[12] = p.start - id, p.aliases, p.last_reset_at, p.generation
      fields[13], fields[14] = p.cleared, p.cleared_payments
    end
    list[i] = fields
  end
  return pack(PERIODS_HEAD, kept_until, is_long and 1 or 0) .. cmsgpack.pack(list)
end

-- The shortcut skips counters that have an `extra`, so `needs_full_rules` writes one even if it is blank.
local function encode_counter(counter, expires_at, needs_full_rules)
  local x, extra = needs_full_rules and extra_of(counter) or counter.extra, ''
  if needs_full_rules or x and (x.paid or x.generation > 0 or x.blocked_until > now) then
    local paid = x.paid and encode_tally(x.paid, 0, '', '') or ''
    extra =
      pack(EXTRA, x.generation, x.resets, x.last_reset_at, x.seen, x.blocked_until, x.blocked_ceiling, #paid, paid)
  end
  return encode_tally(counter, expires_at, extra, counter.packed)
end

local BALANCE, BALANCE_SIZE = '<ddddB', 33

local function decode_balance(value)
  if not value then return { held = 0, next_lapse = 0, last_lapse = 0, lone = false, grants = {} } end
  local held, _, next_lapse, last_lapse, lone = unpack_struct(BALANCE, value)
  return {
    held = held, next_lapse = next_lapse, last_lapse = last_lapse, lone = lone == 1,
    grants = #value > BALANCE_SIZE and cmsgpack.unpack(sub(value, BALANCE_SIZE + 1)) or {},
  }
end

local function encode_balance(b, expires_at)
  local value = pack(BALANCE, b.held, expires_at, b.next_lapse, b.last_lapse, b.lone and 1 or 0)
  return b.grants[1] and value .. cmsgpack.pack(b.grants) or value
end

-- The marker's time, or false if there is no marker.
local function marker_time(index)
  if not values[index] then return false end
  local expiry, time = unpack_struct('<dd', values[index])
  return expiry > now and time
end

local function read_marker(index)
  if not marker_time(index) then return false end
  local expiry, time, replays, tag, owner, text, readings = unpack_struct('<dddI4c0I4c0I4c0I4c0', values[index])
  return { expiry = expiry, time = time, replays = replays, tag = tag, owner = owner, text = text, readings = readings }
end

local function add_replays(index, marker, count)
  local head = pack('<ddd', marker.expiry, marker.time, marker.replays + count)
  write(index, head .. sub(values[index], #head + 1), marker.expiry)
end

local function delete_marker(index)
  write(index, false, 0)
end
