-- Does one operation on a checkpoint, and reports all of it. See record.go.
local position, lease, state, entries = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local known_stamp, new_stamp, operation = ARGV[1], ARGV[2], ARGV[3]

local function field(name) return redis.call('HGET', state, name) or '' end
local function number(name) return tonumber(field(name)) or 0 end

local function write(verb, entry, value)
  if entry == 'position' then return redis.call('SET', position, value) end
  if verb == 'put' then redis.call('HSET', entries, entry, value) else redis.call('HDEL', entries, entry) end
  redis.call('HSET', state, 'stamp', new_stamp)
end

local operations = {}

function operations.look() return true end

function operations.note(verb, entry, value)
  write(verb, entry, value)
  return true
end

-- An absent entry is compared as an empty one.
function operations.swap(entry, old, value)
  if (redis.call('HGET', entries, entry) or '') ~= old then return false end
  write('put', entry, value)
  return true
end

-- It fails on a server that has gone back in time, where a new position could
-- come to stand beside entries that are too old for it.
function operations.hold(holder, milliseconds, known_revision, knows_position, verb, entry, value)
  if redis.call('GET', lease) ~= holder or knows_position == '1'
      and (number('revision') < tonumber(known_revision) or redis.call('EXISTS', position) == 0) then
    return false
  end
  redis.call('PEXPIRE', lease, milliseconds)
  if verb then
    write(verb, entry, value)
    redis.call('HINCRBY', state, 'revision', 1)
  end
  return true
end

-- It fails if anything has happened since the caller looked. With a revision,
-- the entries that follow it are put back.
function operations.take(holder, milliseconds, seen_token, seen_revision, token, origin, revision, ...)
  if (redis.call('GET', lease) or holder) ~= holder
      or number('token') ~= tonumber(seen_token) or number('revision') ~= tonumber(seen_revision) then
    return false
  end
  redis.call('SET', lease, holder, 'PX', milliseconds)
  redis.call('HSET', state, 'token', token, 'origin', origin, 'released', '')
  local restored = { ... }
  for i = 1, #restored, 2 do write('put', restored[i], restored[i + 1]) end
  if revision then redis.call('HSET', state, 'revision', revision) end
  return true
end

function operations.release(holder)
  if redis.call('GET', lease) ~= holder then return false end
  redis.call('DEL', lease)
  redis.call('HSET', state, 'released', 'yes')
  return true
end

local done = operations[operation](unpack(ARGV, 4))
local stored = redis.call('GET', position)
local report = {
  done and 'yes' or '', redis.call('GET', lease) or '', tostring(redis.call('PTTL', lease)),
  field('released'), field('token'), field('origin'), field('revision'), field('stamp'),
  stored and 'yes' or '', stored or '',
}
if field('stamp') ~= known_stamp then
  for _, item in ipairs(redis.call('HGETALL', entries)) do report[#report + 1] = item end
end
return report
