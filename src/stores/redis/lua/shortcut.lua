-- The fast path: charges within the plan, to counters with no holds, credits, overage, block or reset. It
-- leaves any other operation untouched, for the full rules.
--
-- A counter that is new or already in its current bucket is updated without being decoded into a table. Any
-- other goes through its algorithm.
--
-- Takes: names (pack, unpack_struct, ceil, max, min, sub, NEVER, HOUR, HEAD_SIZE, ENTRY_SIZE, PLAIN_ENTRY,
--   KEY_FIELDS, SHORT, SHORT_SIZE, FRONT, PLAIN_READING), request (request, rules, now, position, values,
--   has_own_clock), reply (numbers, size), storage (decoded, expiries, lasts, timed, write, write_idempotency_key),
--   journal (journal_plain), full_rules (full, load_full_rules)
-- Gives: shortcut, keyed_shortcut

-- Computed once per rule: the highest usage allowed, and the current bucket's start, reset time and expiry.
for i = 1, #rules do
  local rule = rules[i]
  local kind, step = rule.kind, rule.step
  rule.most = min(rule.billed and rule.limit or rule.ceiling, NEVER)
  -- A test's clock can stand still while a short TTL runs out, so each write renews it.
  rule.renews = has_own_clock and rule.keep < HOUR
  if kind == 'trailing' then
    rule.current = now - now % step
    rule.expiry = rule.current + rule.life + rule.keep
  elseif kind == 'weighted' then
    rule.current = now - now % step
    rule.reset, rule.expiry = rule.current + step, rule.current + 2 * step + rule.keep
  elseif kind == 'level' then
    rule.current, rule.reset, rule.expiry = 0, 0, NEVER
  elseif rule.start <= now and now < rule.finish then
    rule.current, rule.reset, rule.expiry = rule.start, rule.finish, rule.finish + rule.keep
  end
end

-- Handles the operation's entries from the `nth` on. Changes nothing unless all of them qualify.
local function shortcut(writes, count, nth, index, rule_index, group, balance, amount)
  if writes and amount <= 0 or group > 0 and (values[group] or decoded[group])
    or balance > 0 and (values[balance] or decoded[balance]) then return end
  local rule = rules[rule_index]
  local value, kind, current, reset_at = values[index], rule.kind, rule.current, rule.reset
  local used, last, at, expiry, first, sum, extra = nil, 0, current, 0, 0, 0, 0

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
      if at >= current and at <= now then
        used = first == current - rule.step and last + ceil(sum * (reset_at - now) / rule.step) or last
        at = now
      end
    elseif at == current then
      if kind == 'period' then
        -- Here `first` and `sum` are the running period's end and limit.
        used = (first == reset_at and sum == min(rule.limit, NEVER) or not (value or writes)) and last
      elseif reset_at then
        used = last
      elseif not value then
        used, reset_at = 0, writes and at + rule.life or 0
      elseif last > 0 and sum == 0 then
        used, reset_at = last, at + rule.life
      elseif last > 0 and first + rule.life > now then
        used, reset_at = last + sum, first + rule.life
      end
    end
  end

  local counter
  if not used then
    counter = (full or load_full_rules()).plain_counter(index, rule)
    if not counter then return end
    used = rule.algorithm.usage(counter, now)
  end
  if amount > rule.most - used then return end
  if nth < count and not shortcut(writes, count, nth + 1,
    unpack_struct(PLAIN_ENTRY, request, position + HEAD_SIZE + nth * ENTRY_SIZE)) then return end

  if writes then
    used, last = used + amount, last + amount
    if counter then
      full.add(index, counter, rule, amount)
    elseif expiry >= rule.expiry and not (expiries[index] or rule.renews) then
      lasts[index] = last
      if kind == 'weighted' then timed[index] = true end
    else
      expiry = max(expiry, rule.reset and rule.expiry or now + rule.life + rule.keep)
      write(index, pack(SHORT, last, at, expiry) .. (value and sub(value, SHORT_SIZE + 1) or ''), expiry)
    end
    if rule.ledger then journal_plain(rule, index, amount) end
  end
  local slot = size + 2 * nth
  numbers[slot - 1], numbers[slot] = used, counter and rule.algorithm.reset_at(counter) or reset_at
  return true
end

-- The same for an operation whose idempotency key is new. Returns the next operation's position.
local function keyed_shortcut(count, ...)
  local key, ttl, _, claim, after = unpack_struct(KEY_FIELDS, request, position + HEAD_SIZE + count * ENTRY_SIZE)
  if values[key] or not shortcut(true, count, 1, ...) then return end
  local readings = ''
  for i = size + 1, size + 2 * count, 2 do readings = readings .. pack(PLAIN_READING, numbers[i], numbers[i + 1]) end
  write_idempotency_key(key, now + ttl, now, claim, readings)
  return after
end
