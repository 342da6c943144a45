-- One replica's exchange with one run. It knows nothing of what the run's entries mean.
--
-- A replica says which commit it saw last. If that is the latest, its changes become the next commit.
-- If not, it gets every entry that it has missed or tried to change, and tries its steps again. It also gets the
-- next turn, so that a slow replica does not lose for ever.
--
-- The run is one hash, so it expires, and moves between the nodes of a cluster, as a whole:
--   format, key       the version of the layout, and the key of the run's fingerprints
--   oldest, latest    the numbers of the commits that are still in the log
--   log:N             commit N's random id, and the names that it changed, each after its length
--   turn, turn_ends   a replica that has lost, and until when the others hold back
--   any other field   an entry, whose name starts with a control character
local run = KEYS[1]
local format, new_key, seen, seen_id, new_id, life, replica, waits = unpack(ARGV, 1, 8)
local FIRST_CHANGE, ID_LENGTH, TURN_MS, SPARE_MS, MOST_ARGUMENTS = 9, 8, 500, 60000, 2000

-- A command costs more than what it carries, so the usual exchanges make as few as they can.
local function get(field) return redis.call('HGET', run, field) end
local function set(...) redis.call('HSET', run, ...) end
local function for_all(command, list)
  for at = 1, #list, MOST_ARGUMENTS do
    redis.call(command, run, unpack(list, at, math.min(at + MOST_ARGUMENTS - 1, #list)))
  end
end
local function id_in(record) return (record or ''):sub(1, ID_LENGTH) end
local function read_head()
  local own, after = 'log:' .. seen, 'log:' .. (seen + 1)
  return redis.call('HMGET', run, 'format', 'key', 'oldest', 'latest', 'turn', 'turn_ends', own, after)
end

local head = read_head()
if not head[1] and redis.call('EXISTS', run) == 0 then
  if new_key == '' then return false end
  -- The policy was checked when the proxy connected, but it can be changed, and this run may be one that it evicted.
  if not redis.call('INFO', 'memory'):find('maxmemory_policy:noeviction', 1, true) then
    return redis.error_reply('EVICTS it may evict keys, which would refill budgets')
  end
  set('format', format, 'key', new_key, 'oldest', 0, 'latest', 0, 'log:0', new_id)
  head = read_head()
end
local stored_format, key, oldest, latest, turn, turn_ends, seen_record, next_record = unpack(head)
if stored_format ~= format then
  return redis.error_reply('FORMAT a run in the store has format ' .. tostring(stored_format))
end
seen, oldest, latest = tonumber(seen), tonumber(oldest), tonumber(latest)

local function commit()
  local record, sets, deletions = {new_id}, {}, turn and {'turn', 'turn_ends'} or {}
  local function put(name, value) table.insert(sets, name); table.insert(sets, value) end
  for i = FIRST_CHANGE, #ARGV, 2 do
    local name, value = ARGV[i], ARGV[i + 1]
    if value == '' then deletions[#deletions + 1] = name else put(name, value) end
    record[#record + 1] = string.char(#name) .. name
  end
  latest = latest + 1
  put('latest', latest)
  put('log:' .. latest, table.concat(record))
  -- Whoever has missed more commits than this loses little by reading the whole run.
  local first_kept = latest - 32 - math.floor(redis.call('HLEN', run) / 4)
  for number = oldest, first_kept - 1 do deletions[#deletions + 1] = 'log:' .. number end
  if first_kept > oldest then put('oldest', first_kept) end
  -- A full store refuses a script's first write and no later one, and never a deletion.
  for_all('HSET', sets)
  for_all('HDEL', deletions)
  redis.call('PEXPIRE', run, life + SPARE_MS)
  return {'committed', key, latest, new_id, {}}
end

local function missed()
  local entries, listed = {}, {}
  local function add(name)
    if not listed[name] then entries[#entries + 1], listed[name] = {name, get(name) or ''}, true end
  end
  for number = seen + 1, latest do
    local record, at = get('log:' .. number), ID_LENGTH + 1
    while at <= #record do
      add(record:sub(at + 1, at + record:byte(at)))
      at = at + 1 + record:byte(at)
    end
  end
  for i = FIRST_CHANGE, #ARGV, 2 do add(ARGV[i]) end
  return entries
end

local function whole()
  local entries, fields = {}, redis.call('HGETALL', run)
  for i = 1, #fields, 2 do
    if fields[i]:byte() < 32 then entries[#entries + 1] = {fields[i], fields[i + 1]} end
  end
  return entries
end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- After a failover the numbers are used again, so it is the id that shows a copy to be of this history.
local is_known = seen_id ~= '' and id_in(seen_record) == seen_id
local is_current = is_known and seen == latest
local kind, has_changes = 'missed', #ARGV >= FIRST_CHANGE
if has_changes or waits == '1' then
  -- The client sent this commit again, because the answer was lost.
  if id_in(next_record) == new_id then return {'committed', key, seen + 1, new_id, {}} end
  if turn and turn ~= replica and now() < tonumber(turn_ends) then
    kind = 'held'
  elseif has_changes and is_current then
    return commit()
  else
    set('turn', replica, 'turn_ends', now() + TURN_MS)
  end
elseif turn == replica then
  redis.call('HDEL', run, 'turn', 'turn_ends')
end
-- The run must last until the step that follows this look.
if redis.call('PTTL', run) < SPARE_MS / 2 then redis.call('PEXPIRE', run, SPARE_MS) end
local latest_id = is_current and seen_id or id_in(get('log:' .. latest))
if is_known then return {kind, key, latest, latest_id, missed()} end
return {'whole', key, latest, latest_id, whole()}
