-- Grants or payments as a paged list. A page's head sums up its items, so most pages are never decoded:
--   count, open  how many items it has, and how many of them have units
--   sum          their units
--   first, at    when the first and the last expire
--   granted      when the last was granted
--
-- Takes: names (pack, unpack_struct, NEVER), algorithms (pages, work)
-- Gives: credit_pages

local credit_pages = {}

local CREDITS_HEAD, CREDITS_HEAD_SIZE, ITEMS_IN_PAGE = '<HBBdddd', 36, 16
local ITEM_MICROS = 1

-- After this many searches of one list, an index is cheaper.
local MOST_SEARCHES = 8

local function read_credits(source, offset)
  local size, count, open, sum, first, at, granted, body = unpack_struct(CREDITS_HEAD, source, offset)
  work.add(ITEM_MICROS)
  local page = {
    count = count, open = open, sum = sum, first = first, at = at, granted = granted,
    from = 0, to = 0, items = false, write = false, bytes = false,
  }
  return page, body + size
end

local function write_credits(page)
  local body = cmsgpack.pack(page.items)
  return pack(CREDITS_HEAD, #body, page.count, page.open, page.sum, page.first, page.at, page.granted) .. body
end

local function sum_up(page)
  local items, open, sum = page.items, 0, 0
  for i = 1, #items do
    if items[i][2] > 0 then open, sum = open + 1, sum + items[i][2] end
  end
  -- Adding 0 fails on a damaged item now, rather than when the batch is written.
  local last = items[#items]
  page.count, page.open, page.sum = #items, open, sum
  page.first, page.at, page.granted = items[1][3] + 0, last[3] + 0, last[4] + 0
  return page
end

function credit_pages.page(list, place)
  if list[place] then return list[place] end
  if list.key and list.unread then pages.reach(list, list.unread + CREDITS_HEAD_SIZE) end
  return pages.page(list, place, read_credits)
end

local function read_all(list)
  pages.reach(list, list.stop)
  pages.last(list, read_credits)
end

function credit_pages.items(list, page)
  if page.items then return page.items end
  pages.reach(list, page.to + CREDITS_HEAD_SIZE)
  local _, items = cmsgpack.unpack_one(list.source, page.from + CREDITS_HEAD_SIZE - 1)
  assert(#items == page.count, 'a page of credits is cut short')
  work.add(#items * ITEM_MICROS)
  page.items = items
  return items
end

local function place_of(list, page)
  for place = 1, #list do
    if list[place] == page then return place end
  end
end

local function index_page(list, page)
  for _, item in ipairs(credit_pages.items(list, page)) do list.homes[item[1]] = page end
end

local function written_before(page)
  return page.bytes
end

-- A page that keeps its length is written over the old one. Any other moves the rest, which has to be read.
local function fit_in_place(list, page, had)
  page.bytes = page.count == had and write_credits(page)
  work.add(had * ITEM_MICROS)
  if page.bytes and #page.bytes == page.to - page.from then
    page.write = written_before
  else
    pages.reach(list, list.stop)
  end
end

-- To be called after any change to a page's items. An empty page leaves the list, and a long one is halved.
function credit_pages.changed(list, page)
  local items, others, had = page.items, list.sum - page.sum, page.count
  local was_exact = list.sum <= NEVER
  list.count, page.write = list.count - page.count + #items, write_credits
  if items[1] then
    list.sum = others + sum_up(page).sum
  else
    list.sum, page.count = others, 0
    table.remove(list, place_of(list, page))
  end
  if list.key then fit_in_place(list, page, had) end
  if #items >= 2 * ITEMS_IN_PAGE then
    local later = { items = {}, write = write_credits }
    for i = ITEMS_IN_PAGE + 1, #items do later.items[i - ITEMS_IN_PAGE], items[i] = items[i], nil end
    table.insert(list, place_of(list, sum_up(page)) + 1, sum_up(later))
    if list.homes then index_page(list, later) end
  end
  work.add(ITEM_MICROS)
  if was_exact then return end
  -- Expired and open grants together can pass the safe range, where a subtraction is no longer exact.
  read_all(list)
  list.sum = 0
  for _, one in ipairs(list) do list.sum = list.sum + one.sum end
end

-- `page` is nil if the list is empty. Returns the list, which is then a new one.
function credit_pages.insert(list, page, position, item)
  if not page then
    list, page = pages.new(), { items = {}, count = 0, sum = 0 }
    list[1] = page
  end
  table.insert(credit_pages.items(list, page), position, item)
  if list.homes then list.homes[item[1]] = page end
  credit_pages.changed(list, page)
  return list
end

function credit_pages.remove(list, page, position)
  local item = table.remove(page.items, position)
  credit_pages.changed(list, page)
  return item
end

local function find_in(page, id)
  local items = page.items
  for position = 1, #items do
    if items[position][1] == id then return items[position], page, position end
  end
end

-- Looks for the id's bytes, and decodes only the pages that have them.
local function search_bytes(list, id)
  local bytes, found, place = cmsgpack.pack(id), 0, 1
  pages.reach(list, list.stop)
  local page = credit_pages.page(list, place)
  while page do
    if not page.items then
      if found < page.from then found = list.source:find(bytes, page.from, true) or list.stop end
      if found >= list.stop then return end
      if found < page.to and credit_pages.items(list, page) and find_in(page, id) then return find_in(page, id) end
    end
    place = place + 1
    page = credit_pages.page(list, place)
  end
end

-- Returns the item with this id, its page, and its position there.
function credit_pages.find(list, id)
  local front = credit_pages.page(list, 1)
  if not front then return end
  if credit_pages.items(list, front)[1][1] == id then return front.items[1], front, 1 end

  list.searches = (list.searches or 0) + 1
  if list.searches > MOST_SEARCHES and not list.homes then
    list.homes = {}
    read_all(list)
    for _, page in ipairs(list) do index_page(list, page) end
  end
  if list.homes then
    if list.homes[id] then return find_in(list.homes[id], id) end
    return
  end
  for _, page in ipairs(list) do
    if page.items and find_in(page, id) then return find_in(page, id) end
  end
  return search_bytes(list, id)
end

-- Returns a function that gives each item and its page, from the pages that `is_wanted` takes. No item
-- may be added or removed meanwhile.
function credit_pages.walk(list, is_wanted)
  local place, page, position = 0, nil, 0
  return function()
    while not page or position == page.count do
      place, position = place + 1, 0
      page = credit_pages.page(list, place)
      if not page then return end
      if is_wanted and not is_wanted(page) then page = nil end
    end
    position = position + 1
    return credit_pages.items(list, page)[position], page
  end
end
