-- Follows check.lua. Writes the rows, each a key, a count and so many values, and
-- lists those whose keys are on another node.
local try, args, ttl = redis.pcall, ARGV, ARGV[9]
local function write(key, first, last)
  if first == last then
    if ttl == '0' then return try('SET', key, args[first]) end
    return try('SET', key, args[first], 'PX', ttl)
  end
  local reply = try('DEL', key)
  -- unpack has a limit.
  for i = first, last, 2000 do
    if type(reply) == 'number' then reply = try('HSET', key, unpack(args, i, math.min(i + 1999, last))) end
  end
  if first < last and ttl ~= '0' and type(reply) == 'number' then return try('PEXPIRE', key, ttl) end
  return reply
end

local elsewhere, row, at = {}, 0, 10
while args[at] do
  local last = at + 1 + args[at + 1]
  local reply = write(args[at], at + 2, last)
  if type(reply) == 'table' and reply.err then
    if not reply.err:find('non local key') then return reply end
    elsewhere[#elsewhere + 1] = row
  end
  row, at = row + 1, last + 1
end
return elsewhere
