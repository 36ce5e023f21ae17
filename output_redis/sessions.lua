-- The start of every script. A stream's field of the fence holds
-- {"SESSION":{"LINE":SEQUENCE}}. One that cannot be read has no sessions.
local fence, tripwire, stream, session = unpack(ARGV, 1, 4)
local readable, sessions = pcall(cjson.decode, redis.pcall('HGET', fence, stream))
if not readable or type(sessions) ~= 'table' then sessions = {} end

-- A full server lets a script go on that began with a delete.
local function ignore_maxmemory() redis.call('DEL', tripwire) end

-- Aborts the stream's transactions that have passed their check.
local function trip()
  ignore_maxmemory()
  redis.call('HSET', tripwire, '', '')
  redis.call('DEL', tripwire)
end
