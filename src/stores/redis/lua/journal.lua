-- Collects the batch's changes for the ledger, which become one entry of its journal.
-- The lines are those of ledger/journal_lines.ts.

local lines = {}

local function new_line(label, time, amount, covered)
  local line = { label .. format('\t%d\t%d\t%d', time, amount, covered) }
  lines[#lines + 1] = line
  return line
end

-- Most charges of a batch differ in their key alone, and share a line: by label, then by amount.
local shared, labels = {}, {}

local function journal(rule, index, at, amount, covered)
  -- The ledger takes a key's last line for its last charge, so a new label needs a new line.
  if labels[index] and labels[index] ~= rule.ledger then shared = {} end
  labels[index] = rule.ledger

  local line
  if at == now and covered == 0 then
    local by_amount = shared[rule.ledger] or {}
    line = by_amount[amount]
    if not line then
      line = new_line(rule.ledger, at - at % HOUR, amount, 0)
      shared[rule.ledger], by_amount[amount] = by_amount, line
    end
  else
    line = new_line(rule.ledger, at - at % HOUR, amount, covered)
  end
  line[#line + 1] = KEYS[index]
end
