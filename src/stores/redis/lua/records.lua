-- Counters and receipts as tables. docs/storage.md gives the bytes.
--
-- A tally is its newest bucket (last, at), the total and first time of the older ones (sum, first)
-- and, for a trailing window, those buckets themselves (older, count). A counter is a tally with an
-- optional `extra`, and is decoded once a batch.

local LONG, EXTRA, EXTRA_SIZE = FRONT .. 'c0I3', '<dddddddB', 57

local function new_tally(value)
  local last, at, _, first, sum, extra, count, older = 0, 0, 0, 0, 0, '', 0, ''
  if value and #value == SHORT_SIZE then
    last, at = unpack_struct(SHORT, value)
  elseif value then
    local offset
    last, at, _, first, sum, extra, count, offset = unpack_struct(LONG, value)
    if count > 0 then older = sub(value, offset) end
  end
  return {
    last = last, at = at, first = first, sum = sum, count = count, older = older,
    extra = extra ~= '' and extra, rule = false,
  }
end

local function encode_tally(t, expires_at, extra)
  if t.first == 0 and t.sum == 0 and extra == '' then return pack(SHORT, t.last, t.at, expires_at) end
  return pack(LONG, t.last, t.at, expires_at, t.first, t.sum, #extra, extra, t.count) .. t.older
end

-- `grants` is replaced, never changed, while it is this.
local NO_GRANTS = {}

local function new_extra(held, generation, reset_at, seen, blocked_until, next_lapse, last_lapse, lone)
  return {
    held = held, generation = generation, reset_at = reset_at, seen = seen, blocked_until = blocked_until,
    next_lapse = next_lapse, last_lapse = last_lapse, lone = lone == 1, grants = NO_GRANTS, paid = false,
  }
end

local function extra_of(counter)
  counter.extra = counter.extra or new_extra(0, 0, 0, 0, 0, 0, 0, 0)
  return counter.extra
end

local function decode_counter(value)
  local counter = new_tally(value)
  local extra = counter.extra
  if extra then
    local x = new_extra(unpack_struct(EXTRA, extra))
    if #extra > EXTRA_SIZE then
      local grants, paid = cmsgpack.unpack(sub(extra, EXTRA_SIZE + 1))
      x.grants, x.paid = grants, paid and new_tally(paid)
    end
    counter.extra = x
  end
  return counter
end

local function encode_counter(counter, expires_at)
  local x, extra = counter.extra, ''
  local credited = x and (x.paid or #x.grants > 0)
  if credited or x and (x.generation + x.held > 0 or x.blocked_until > now) then
    extra = pack(EXTRA, x.held, x.generation, x.reset_at, x.seen, x.blocked_until, x.next_lapse,
      x.last_lapse, x.lone and 1 or 0)
  end
  if credited then extra = extra .. cmsgpack.pack(x.grants, x.paid and encode_tally(x.paid, 0, '')) end
  return encode_tally(counter, expires_at, extra)
end

local RECEIPT = '<dddI4c0I4c0I4c0I4c0'

local function receipt_at(index)
  if not values[index] then return false end
  local expiry, time, replays, tag, owner, text, readings = unpack_struct(RECEIPT, values[index])
  return expiry > now and {
    expiry = expiry, time = time, replays = replays, tag = tag, owner = owner, text = text,
    readings = readings,
  }
end

local function put_receipt(index, r)
  local tag, owner, text, readings = r.tag or '', r.owner or '', r.text or '', r.readings or ''
  write(index, pack(RECEIPT, r.expiry, r.time or 0, r.replays or 0, #tag, tag, #owner, owner,
    #text, text, #readings, readings), r.expiry)
end

local function delete_receipt(index)
  write(index, false, 0)
end
