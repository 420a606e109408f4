-- Collects the batch's records for the ledger, which become one entry of its journal.
-- The lines are those of stores/journal_records.ts.

local lines = {}

local function new_line(text)
  local line = { text }
  lines[#lines + 1] = line
  return line
end

-- Most charges of a batch differ in their name alone, and share a line: by label, then by amount.
local shared, labels = {}, {}

-- A charge that the plan includes, made now, under the period and the limit of its rule's label.
local function journal_plain(rule, index, amount)
  -- The ledger takes a counter's last line for its last limit, so a new label needs a new line.
  if labels[index] and labels[index] ~= rule.ledger then shared = {} end
  labels[index] = rule.ledger

  local by_amount = shared[rule.ledger] or {}
  local line = by_amount[amount]
  if not line then
    line = new_line('u\t' .. rule.ledger .. format('\t%d\t%d\t0\t0\t', now, amount))
    shared[rule.ledger], by_amount[amount] = by_amount, line
  end
  line[#line + 1] = sub(KEYS[index], rule.name_at)
end
