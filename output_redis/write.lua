-- Follows check.lua. Writes the rows, each a key, a count and so many values, and
-- lists those whose keys are on another node. The row's key is in the third place.
local args, ttl = ARGV, ARGV[8]

-- Sets as many of the fields as one call can name, and returns where the rest start.
local function set_fields(a, i, last)
  if i + 15 <= last then
    return i + 16, redis.pcall('HSET', KEYS[3], a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7],
      a[i + 8], a[i + 9], a[i + 10], a[i + 11], a[i + 12], a[i + 13], a[i + 14], a[i + 15])
  elseif i + 7 <= last then
    return i + 8, redis.pcall('HSET', KEYS[3], a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7])
  elseif i + 3 <= last then
    return i + 4, redis.pcall('HSET', KEYS[3], a[i], a[i + 1], a[i + 2], a[i + 3])
  end
  return i + 2, redis.pcall('HSET', KEYS[3], a[i], a[i + 1])
end

local function write(first, last)
  if first == last then
    if ttl == '0' then return redis.pcall('SET', KEYS[3], args[first]) end
    return redis.pcall('SET', KEYS[3], args[first], 'PX', ttl)
  end
  local reply, i = redis.pcall('DEL', KEYS[3]), first
  while i < last and type(reply) == 'number' do i, reply = set_fields(args, i, last) end
  if first < last and ttl ~= '0' and type(reply) == 'number' then return redis.pcall('PEXPIRE', KEYS[3], ttl) end
  return reply
end

local elsewhere, row, at = {}, 0, 9
while args[at] do
  KEYS[3] = args[at]
  local last = at + 1 + args[at + 1]
  local reply = write(at + 2, last)
  if type(reply) == 'table' and reply.err then
    if not reply.err:find('non local key') then return reply end
    elsewhere[#elsewhere + 1] = row
  end
  row, at = row + 1, last + 1
end
return elsewhere
