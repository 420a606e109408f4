-- The window arithmetic that both the shortcut and algorithms.lua need.
--
-- Takes: names (ceil, NEVER, HOUR), request (rules, now, has_own_clock)
-- Gives: carried_over, trailing_reset_at

-- Sets these on each rule, except for a refilling bucket or a window that does not contain `now`:
--   current     the start of the current bucket
--   reset       the reset time, if it is the same for every counter
--   idle        when a charge made now stops counting
--   min_expiry  a counter that expires no earlier than this needs no new TTL
for i = 1, #rules do
  local rule = rules[i]
  local kind, step, keep = rule.kind, rule.step, rule.keep
  if kind == 'trailing' then
    local start = now - now % step
    rule.current, rule.idle, rule.min_expiry = start, now + rule.life, start + rule.life + keep
  elseif kind == 'weighted' then
    local finish = now - now % step + step
    rule.current, rule.reset, rule.idle, rule.min_expiry = finish - step, finish, finish + step, finish + step + keep
  elseif kind == 'level' then
    rule.current, rule.reset, rule.idle, rule.min_expiry = 0, 0, NEVER, NEVER
  elseif rule.start <= now and now < rule.finish then
    rule.current, rule.reset, rule.idle, rule.min_expiry = rule.start, rule.finish, rule.finish, rule.finish + keep
  end
  -- A test's clock can stand still while a short TTL runs out, so every write has to renew it.
  if has_own_clock and keep < HOUR then rule.min_expiry = math.huge end
end

-- How much of an earlier window's amount a weighted window still counts.
local function carried_over(rule, start, amount)
  return start == rule.current - rule.step and ceil(amount * (rule.reset - now) / rule.step) or 0
end

-- When the oldest bucket leaves a trailing window, or 0 if the window is empty.
local function trailing_reset_at(rule, last, at, first, has_older)
  return last == 0 and 0 or (has_older and first or at) + rule.life
end
