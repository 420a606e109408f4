-- The formats that the full rules share with priced_shortcut.lua and hold_shortcut.lua. They are in a table because
-- a function can have only 200 locals.
--
-- Gives: formats

local formats = {
  -- An entry's pool, by its position among the entries or 0 for none, and its `cost` and `per`.
  DRAW = '<Hdd', DRAW_SIZE = 18,
  -- A real `extra` starts with the generation, which is never negative.
  NOTE = '<dddd', NOTE_TAG = -1, NOTED_DRAW = '<Bc0d',
  -- The fields of a DESCRIBED operation: three times (-1 for none), the lease's key, its duration or
  -- until when it is shared, and the rarely used fields as JSON. ENTRY_FIELDS follow for each entry: held, guaranteed
  -- and unchecked.
  FIELDS = '<dddHdI4c0', ENTRY_FIELDS = '<ddd',
  -- What comes before a balance's grants.
  BALANCE = '<ddddB', BALANCE_SIZE = 33,
  -- Keys with holds outlive the lease by this much, because real time can run ahead of a test's clock.
  HOLD_MARGIN = 60000,
}
