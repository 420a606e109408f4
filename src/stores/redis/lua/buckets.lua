-- The buckets of a trailing window. Their twin is the array in core/counters/algorithms.ts.
--
-- A run of buckets has the fields of a tally: see records.lua. A tally is a single run until it gets long. Then
-- its older buckets move to `pages`, each of which is a run too, and `pages.first` is when the oldest starts.
--
-- Takes: names (pack, unpack_struct, max, sub, HOUR), work (batch_work), pages (paged_list)
-- Gives: buckets

local buckets = {}

-- Pages add a little to every charge, so a log has none until it is this long.
local LONGEST_UNPAGED, LONGEST_RUN, BUCKETS_IN_PAGE = 1024, 256, 224
local RUN = '<di6i6dHHc0'
local BUCKET_MICROS = 0.15

-- An older bucket is stored as its amount and the gap to the next one, in MessagePack. The two common cases,
-- a gap of one hour and an amount of 1, take a single number.
local function encode_bucket(amount, gap)
  if gap == HOUR then return cmsgpack.pack(-amount) end
  if amount == 1 and gap > 0 then return cmsgpack.pack(gap) end
  return cmsgpack.pack(0, amount, gap % HOUR == 0 and -gap / HOUR or gap)
end

local function read_bucket(older, offset, time)
  local after, number = cmsgpack.unpack_one(older, offset)
  if number < 0 then return after, -number, time + HOUR end
  if number > 0 then return after, 1, time + number end
  local next_offset, amount, gap = cmsgpack.unpack_limit(older, 2, after)
  return next_offset, amount, time + (gap < 0 and -gap * HOUR or gap)
end

local function push_bucket(run, time, amount)
  if run.last > 0 then
    if run.count == 0 then run.first = run.at end
    run.older = run.older .. encode_bucket(run.last, time - run.at)
    run.sum, run.count = run.sum + run.last, run.count + 1
  end
  run.at, run.last = time, amount
end

local function start_of(run)
  return run.count > 0 and run.first or run.at
end

local function empty_run(run)
  run.last, run.at, run.first, run.sum, run.older, run.count = 0, 0, 0, 0, '', 0
end

local function expire_run(run, oldest)
  if run.at <= oldest then return empty_run(run) end
  local offset = 0
  while run.count > 0 and run.first <= oldest do
    local amount
    offset, amount, run.first = read_bucket(run.older, offset, run.first)
    run.sum, run.count = run.sum - amount, run.count - 1
  end
  if run.count > 0 then run.older = sub(run.older, offset + 1) else run.first, run.sum, run.older = 0, 0, '' end
end

-- Encodes only the buckets from `time` up to the last one that changes.
local function rewrite_run(run, time, amount)
  local older, count, newest, last, total = run.older, run.count, run.at, run.last, run.last + run.sum
  if amount <= -total and time <= start_of(run) then
    empty_run(run)
    return -total
  end
  batch_work.add(count * BUCKET_MICROS)

  local offset, at, kept, kept_sum = 0, run.first, 0, 0
  local kept_size, kept_at, kept_last = 0, 0, 0
  while kept < count and at < time do
    kept_size, kept_at = offset, at
    offset, kept_last, at = read_bucket(older, offset, at)
    kept, kept_sum = kept + 1, kept_sum + kept_last
  end
  run.older, run.count = sub(older, 1, kept_size), max(0, kept - 1)
  run.at, run.last, run.sum = kept_at, kept_last, kept_sum - kept_last
  if run.count == 0 then run.first = 0 end

  local left = amount
  for place = kept, count do
    if left == 0 and place < count then
      push_bucket(run, at, 0)
      if run.count == 0 then run.first = at end
      run.older, run.count = run.older .. sub(older, offset + 1), run.count + count - place
      run.at, run.last, run.sum = newest, last, total - last + amount
      break
    end
    local start, units = newest, last
    if place < count then
      start = at
      offset, units, at = read_bucket(older, offset, at)
    end
    if left > 0 and start > time then
      push_bucket(run, time, left)
      left = 0
    elseif start >= time then
      local part = max(left, -units)
      units, left = units + part, left - part
    end
    if units > 0 then push_bucket(run, start, units) end
  end
  return amount - left
end

local function read_run(source, offset)
  local last, at, first, sum, count, older, after = unpack_struct(RUN, source, offset)
  batch_work.add(1)
  return { last = last, at = at, first = first, sum = sum, count = count, older = older, from = 0, to = 0 }, after
end

local function write_run(run)
  return pack(RUN, run.last, run.at, run.first, run.sum, run.count, #run.older, run.older)
end

-- Returns the run's oldest buckets as a page.
local function split_run(run)
  local page, offset = { first = run.first, at = run.first, sum = 0, count = BUCKETS_IN_PAGE - 1, write = write_run }, 0
  for _ = 1, page.count do
    offset, page.last, page.at = read_bucket(run.older, offset, page.at)
    page.sum = page.sum + page.last
  end
  page.older = sub(run.older, 1, offset)
  offset, page.last, run.first = read_bucket(run.older, offset, page.at)
  run.older, run.count = sub(run.older, offset + 1), run.count - BUCKETS_IN_PAGE
  run.sum = run.sum - page.sum - page.last
  batch_work.add(BUCKETS_IN_PAGE * BUCKET_MICROS)
  return page
end

-- Adds a page to the list's totals or, with a `sign` of -1, takes it off.
local function count_page(list, page, sign)
  list.sum, list.count = list.sum + sign * (page.last + page.sum), list.count + sign * (page.count + 1)
end

local function find_start(tally)
  local oldest = paged_list.page(tally.pages, 1, read_run)
  if oldest then tally.pages.first = start_of(oldest) else tally.pages = nil end
end

local function edit_page(tally, place, change, ...)
  local list = tally.pages
  local page = paged_list.page(list, place, read_run)
  count_page(list, page, -1)
  local result = change(page, ...)
  page.write = write_run
  if page.last > 0 then count_page(list, page, 1) else table.remove(list, place) end
  if page.count >= LONGEST_RUN then table.insert(list, place, split_run(page)) end
  find_start(tally)
  return result
end

-- Keeps the tally's own run short, and never empty while it has pages, because the shortcut reads only that.
local function repage(tally)
  while tally.count >= (tally.pages and LONGEST_RUN or LONGEST_UNPAGED) do
    local list = tally.pages or paged_list.new()
    paged_list.last(list, read_run)
    tally.pages, list[#list + 1] = list, split_run(tally)
    count_page(list, list[#list], 1)
    find_start(tally)
  end
  if tally.last > 0 or not tally.pages then return end
  local page = paged_list.last(tally.pages, read_run)
  tally.last, tally.at, tally.first, tally.sum = page.last, page.at, page.first, page.sum
  tally.older, tally.count = page.older, page.count
  edit_page(tally, #tally.pages, empty_run)
end

function buckets.push(tally, time, amount)
  push_bucket(tally, time, amount)
  if tally.count >= LONGEST_RUN then repage(tally) end
end

function buckets.clear(tally)
  empty_run(tally)
  if tally.pages then tally.pages = nil end
end

-- Drops the buckets that start at `oldest` or earlier.
function buckets.expire(tally, oldest)
  if tally.at <= oldest then return buckets.clear(tally) end
  while tally.pages and tally.pages.first <= oldest do edit_page(tally, 1, expire_run, oldest) end
  if tally.count > 0 and tally.first <= oldest then expire_run(tally, oldest) end
end

-- Changes a past bucket, for a refund or a charge delayed by an outage. What a refund does not find there comes
-- off later buckets. Returns the actual change.
function buckets.rewrite(tally, time, amount)
  local list, left, place = time < start_of(tally) and tally.pages, amount, 1
  while list and left ~= 0 do
    local page = list[place] or paged_list.page(list, place, read_run)
    if not page then break end
    if page.at >= time then left = left - edit_page(tally, place, rewrite_run, time, left) end
    if page.last > 0 then place = place + 1 end
  end
  if left ~= 0 then left = left - rewrite_run(tally, time, left) end
  repage(tally)
  return amount - left
end

-- The start of the first bucket after which no more than `target` is left.
function buckets.leaving(tally, target)
  local run, used, list, place = tally, tally.last + tally.sum, tally.pages, 0
  if list and used <= target then
    used = used + list.sum
    repeat
      place = place + 1
      run = list[place] or paged_list.page(list, place, read_run)
      used = used - run.last - run.sum
    until used <= target
    used = used + run.last + run.sum
  end
  if used - run.sum > target then return run.at end

  local offset, time = 0, run.first
  for walked = 1, run.count do
    local amount, next_time
    offset, amount, next_time = read_bucket(run.older, offset, time)
    used = used - amount
    if used <= target then
      batch_work.add((place + walked) * BUCKET_MICROS)
      return time
    end
    time = next_time
  end
  return run.at
end

-- The total from `time` on. Only a rolling day asks, and that is too short to have pages.
function buckets.since(tally, time)
  if tally.at < time then return 0 end
  local since, offset, at = tally.last + tally.sum, 0, tally.first
  for _ = 1, tally.count do
    if at >= time then break end
    local amount
    offset, amount, at = read_bucket(tally.older, offset, at)
    since = since - amount
  end
  return since
end
