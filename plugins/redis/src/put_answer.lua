-- Stores a cached answer, and evicts the oldest until all of them fit.
--
-- index  a sorted set of the answers' keys, scored by expiry in milliseconds
-- sizes  a hash of each answer's size, and their total
local name, index, sizes = KEYS[1], KEYS[2], KEYS[3]
local answer, ttl, max_bytes = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local OVERHEAD_BYTES, MOST_EVICTED = 512, 4096

local function remove(key)
  redis.call('HINCRBY', sizes, 'total', 0 - tonumber(redis.call('HGET', sizes, key) or 0))
  redis.call('HDEL', sizes, key)
  redis.call('ZREM', index, key)
  redis.call('DEL', key)
end

local time = redis.call('TIME')
local now, size = time[1] * 1000 + math.floor(time[2] / 1000), #answer + OVERHEAD_BYTES
remove(name)
-- The loop is bounded, so that a lowered limit can't block Redis for long.
for _ = 1, MOST_EVICTED do
  local oldest = redis.call('ZRANGE', index, 0, 0, 'WITHSCORES')
  local fits = tonumber(redis.call('HGET', sizes, 'total')) + size <= max_bytes
  if not oldest[1] or (fits and tonumber(oldest[2]) > now) then break end
  remove(oldest[1])
end

redis.call('SET', name, answer, 'PX', ARGV[2])
redis.call('ZADD', index, string.format('%d', now + ttl), name)
redis.call('HSET', sizes, name, size)
redis.call('HINCRBY', sizes, 'total', size)
for _, key in ipairs({ index, sizes }) do
  if redis.call('PTTL', key) < ttl then redis.call('PEXPIRE', key, ARGV[2]) end
end
