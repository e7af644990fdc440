-- The prelude of reserve.lua and report.lua. Times are Redis's own, in microseconds, so replicas' clocks need not
-- agree. A writer is one Waypost process, and a hold is its reservation for one call in flight.
--
-- account  a hash: when each rate limit's token bucket is full again, the holds' total cost, and how many are extra
-- holds    a sorted set of "writer/id:maximum cost:likely cost", scored by expiry. An id that ends in "+" is extra:
--          it is for an additional call of a request, and does not count against the concurrency limit
-- spent    a hash for one budget period: each writer's total, the charges for its expired holds, and the sum of all
-- born     when Waypost first used Redis under its current run id
local account, holds, spent, born = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
-- Redis may lose writes in a restart, so the data is seeded again for each run id, even if a snapshot was loaded.
local seeded, given = 'seeded:' .. ARGV[1], cjson.decode(ARGV[2])
local rpm, tpm, concurrency, budget = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local period_end = tonumber(ARGV[7])

local SECOND = 1e6
local MINUTE, DAY = 60 * SECOND, 86400 * SECOND
-- Replicas report every second. That renews their holds, and refills a restarted Redis within the warm-up.
local LEASE, WARM_UP = 15 * SECOND, 3 * SECOND

local function whole(number) return string.format('%d', number) end
local function refill_time(amount, a_minute) return math.min(amount * MINUTE / a_minute, DAY) end

local time = redis.call('TIME')
local now = time[1] * SECOND + time[2]
redis.call('SET', born, whole(now), 'NX')
local born_at = tonumber(redis.call('GET', born))
local warming_up = now < born_at + WARM_UP

local stored = redis.call('HMGET', account, 'requests_full_at', 'tokens_full_at', 'held', 'extras', seeded)
local requests_full_in = math.max((tonumber(stored[1]) or 0) - now, 0)
local tokens_full_in = math.max((tonumber(stored[2]) or 0) - now, 0)
local held, extras, account_is_seeded = tonumber(stored[3]) or 0, tonumber(stored[4]) or 0, stored[5]

local function count(name, times)
  held = held + times * tonumber(string.match(name, ':(%d+)'))
  if string.find(name, '+', 1, true) then extras = extras + times end
end

local function hold(name)
  if concurrency or budget then count(name, redis.call('ZADD', holds, whole(now + LEASE), name)) end
end

local function release(name) count(name, -redis.call('ZREM', holds, name)) end

-- An expired hold's process is presumed dead, so charge the likely cost. A later report from it reverses the charge.
for _, lapsed in ipairs(redis.call('ZRANGEBYSCORE', holds, 0, whole(now))) do
  -- A hold restored from a snapshot is not charged: it may have been settled since, and then the ledger has its cost.
  local is_of_this_run = redis.call('ZSCORE', holds, lapsed) - LEASE >= born_at
  release(lapsed)
  if budget and is_of_this_run then
    local writer, likely_cost = string.match(lapsed, '^([^/:]*).*:(%d+)$')
    redis.call('HINCRBY', spent, 'lapsed:' .. writer, likely_cost)
    redis.call('HINCRBY', spent, 'total', likely_cost)
  end
end
local in_flight = redis.call('ZCARD', holds)
if in_flight == 0 then held, extras = 0, 0 end

local function save()
  redis.call('HSET', account, 'held', whole(held), 'extras', whole(extras),
    'requests_full_at', whole(now + requests_full_in), 'tokens_full_at', whole(now + tokens_full_in))
  redis.call('EXPIRE', account, 86400)
  redis.call('EXPIRE', holds, 86400)
end
