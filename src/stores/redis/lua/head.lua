-- What the two scripts for a partition's journal share. docs/storage.md describes its keys, which come first:
--
-- HEAD      the journal's position, as JSON. Batches are refused while it is missing.
-- LINES     a list with each batch's lines, after a blank entry
-- CHANGED   a hash with a copy of each backed-up key that has changed since the last seal
-- SEALED    CHANGED as it was at that seal, until the ledger has it
-- SAVED     a hash with the expiry of each key that the ledger has
-- SEGMENT   the lines that were sealed, which follow the first `taken` of PACKED
-- PACKED    lines that were compacted while the ledger was unreachable, and then any that are only staged
--
-- The hashes have a blank field. So the first five keys always exist, and an eviction of one is noticed.
-- ARGV is the name of a step, then its arguments.
--
-- Gives: call, HEAD, LINES, CHANGED, SEALED, SAVED, SEGMENT, PACKED, OWN_KEYS, head, steps, save_head,
--   open_journal, is_intact, is_current

local call = redis.call
local HEAD, LINES, CHANGED, SEALED, SAVED, SEGMENT, PACKED = unpack(KEYS, 1, 7)
local OWN_KEYS = 7

local stored = call('GET', HEAD)
local head = stored and cjson.decode(stored)
local steps = {}

local function save_head()
  head.edits = head.edits + 1
  call('SET', HEAD, cjson.encode(head))
end

local function open_journal()
  head.edits, head.count, head.packed, head.final, head.merged, head.added = 0, 0, 0, 0, 0, 0
  call('UNLINK', LINES, CHANGED, SEALED, SEGMENT, PACKED)
  call('RPUSH', LINES, '')
  for _, hash in ipairs({ CHANGED, SEALED, SAVED }) do call('HSET', hash, '', '') end
  save_head()
end

-- The conversion from format 1 writes only the start of a head.
if head and not head.edits then open_journal() end

local function is_intact()
  return head and call('EXISTS', LINES, CHANGED, SEALED, SAVED) == 4
    and call('LLEN', SEGMENT) == head.count and call('LLEN', PACKED) == head.packed + (head.staged or 0)
end

-- Whether this data follows from the ledger's last segment. After a failover, two can have one number.
local function is_current(sequence, id)
  if not is_intact() then return false end
  local recorded = head.id and head.sequence - 1 or head.sequence
  if tonumber(sequence) == recorded then return id == head.recorded end
  return tonumber(sequence) < recorded or id == head.id
end
