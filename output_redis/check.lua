-- Returns 0 to a late write. A session has one line, since it has one connection.
local line, sequence, alone, only_deletes = '1', tonumber(ARGV[5]), ARGV[6], ARGV[7]
local lines = sessions[session]
if not lines or sequence <= (lines[line] or 0)
    or alone == '1' and (next(sessions) ~= session or next(sessions, session)) then
  trip()
  return 0
end
if only_deletes == '1' then ignore_maxmemory() end
lines[line] = sequence
redis.call('HSET', KEYS[1], stream, cjson.encode(sessions))
