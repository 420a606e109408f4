-- The fast path: charges within the plan, to counters with no holds, credits, overage, block or reset. It
-- leaves any other operation untouched, for the full rules.
--
-- A counter that is new or already in its current bucket is updated without being decoded into a table. Any
-- other goes through its algorithm.
--
-- Takes: names (pack, unpack_struct, max, min, sub, NEVER, HEAD_SIZE, ENTRY_SIZE, PLAIN_ENTRY, KEY_FIELDS, SHORT,
--   SHORT_SIZE, FRONT, PLAIN_READING), request (request, rules, now, position, values, all_dimensions),
--   reply (numbers, size), storage (decoded, expiries, lasts, timed, write, write_marker), journal (journal_plain),
--   windows (carried_over, trailing_reset_at), full_rules (full, load_full_rules)
-- Gives: has_related, dimensions_of, shortcut, keyed_shortcut

-- Whether the entry's group or its balance exists.
local function has_related(related)
  local group = related % 65536
  local balance = (related - group) / 65536
  return values[group] or decoded[group] or values[balance] or decoded[balance]
end

local function dimensions_of(nth)
  return all_dimensions[position + HEAD_SIZE + (nth - 1) * ENTRY_SIZE]
end

-- Handles the operation's `nth` entry, and has `follow` handle the later ones. Changes nothing unless all of them
-- qualify.
local function shortcut(follow, writes, count, nth, index, rule_index, amount, related)
  if writes and amount <= 0 or related > 0 and has_related(related) then return end
  local rule, value = rules[rule_index], values[index]
  local kind, current, reset_at = rule.kind, rule.current, rule.reset
  -- The full rules journal each new level.
  if writes and kind == 'level' and rule.ledger then return end
  local last, at, expiry, first, sum, extra, used = 0, current, 0, 0, 0, 0, false

  if current and not decoded[index] then
    if value and #value == SHORT_SIZE then
      last, at, expiry = unpack_struct(SHORT, value)
    elseif value then
      last, at, expiry, first, sum, extra = unpack_struct(FRONT, value)
    end
    last = lasts[index] or last

    if extra > 0 then
      return
    elseif kind == 'weighted' then
      used = at >= current and at <= now and (sum == 0 and last or last + carried_over(rule, first, sum))
      at = now
    elseif at ~= current then
      used = false
    elseif kind == 'trailing' then
      -- The stored total is only right until the oldest bucket leaves the window.
      reset_at = trailing_reset_at(rule, (value or not writes) and last or amount, at, first, sum ~= 0)
      used = (reset_at > now or not value) and last + sum
    elseif kind == 'period' then
      -- `first` and `sum` are the stored period's end and limit. The full rules record any change to them.
      local is_unchanged = first == reset_at and (sum == rule.limit or sum == NEVER and rule.limit > NEVER)
      used = (is_unchanged or not (value or writes)) and last
    else
      used = last
    end
  end

  local counter
  if not used then
    counter = (full or load_full_rules()).plain_counter(index, rule)
    if not counter then return end
    used = rule.algorithm.usage(counter, now)
  end
  if amount > rule.most - used then return end
  if nth < count and not follow(follow, writes, count, nth + 1,
    unpack_struct(PLAIN_ENTRY, request, position + HEAD_SIZE + nth * ENTRY_SIZE)) then return end

  if writes then
    used, last = used + amount, last + amount
    if counter then
      full.add(index, counter, rule, amount)
    elseif expiry >= rule.min_expiry and not expiries[index] then
      lasts[index] = last
      if kind == 'weighted' then timed[index] = true end
    else
      expiry = max(expiry, min(NEVER, rule.idle + rule.keep))
      write(index, pack(SHORT, last, at, expiry) .. (value and sub(value, SHORT_SIZE + 1) or ''), expiry)
    end
    if rule.ledger then journal_plain(rule, index, amount, 0, all_dimensions and dimensions_of(nth)) end
  end
  local slot = size + 2 * nth
  numbers[slot - 1], numbers[slot] = used, counter and rule.algorithm.reset_at(counter) or reset_at
  return true
end

-- The same for an operation whose idempotency key is new. Returns the next operation's position.
local function keyed_shortcut(count, ...)
  local key, ttl, _, claim, after = unpack_struct(KEY_FIELDS, request, position + HEAD_SIZE + count * ENTRY_SIZE)
  if values[key] or not shortcut(shortcut, true, count, 1, ...) then return end
  local readings = ''
  for i = size + 1, size + 2 * count, 2 do readings = readings .. pack(PLAIN_READING, numbers[i], numbers[i + 1]) end
  write_marker(key, now + ttl, now, claim, readings)
  return after
end
