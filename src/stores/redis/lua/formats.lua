-- The formats that the full rules share with priced_shortcut.lua. They are in a table because a function can have
-- only 200 locals.
--
-- Gives: formats

local formats = {
  -- An entry's pool, by its position among the entries or 0 for none, and its `cost` and `per`.
  DRAW = '<Hdd', DRAW_SIZE = 18,
  -- A real `extra` starts with the generation, which is never negative.
  NOTE = '<dddd', NOTE_TAG = -1, NOTED_DRAW = '<Bc0d',
}
