"""One check of 1,000 queues that hold a million jobs, against one of 100 queues that hold a tenth of that."""

import time

from benchmarks.bench import project, ratio, spread
from watchbill.alerts.overview import overview

DEPTH = 1000

# Copies one real job, which is far quicker than a million dispatches. ARGV: framework, first queue, last queue, depth.
FILL = """
for q = ARGV[2], ARGV[3] do
  local items = {}
  if ARGV[1] == 'celery' then
    local message = redis.call('LINDEX', 'seed', 0)
    local id = cjson.decode(message).headers.id
    local before, after = message:match('^(.-)' .. id:gsub('%-', '%%-') .. '(.*)$')
    for n = 1, ARGV[4] do items[n] = before .. q .. '-' .. n .. after end
    redis.call('LPUSH', 'q' .. q, unpack(items))
    redis.call('SADD', '_kombu.binding.q' .. q, 'q' .. q .. '\\6\\22\\6\\22q' .. q)
  else
    local seed = 'rq:job:' .. redis.call('LINDEX', 'rq:queue:seed', 0)
    for n = 1, ARGV[4] do
      items[n] = q .. '-' .. n
      redis.call('COPY', seed, 'rq:job:' .. items[n])
    end
    redis.call('RPUSH', 'rq:queue:q' .. q, unpack(items))
    redis.call('SADD', 'rq:queues', 'rq:queue:q' .. q)
  end
end
"""


def fill(site, queues):
    site.configure()
    site.send("tiny.empty", queue="seed")
    for first in range(0, queues, 20):
        site.redis.eval(FILL, 0, site.framework, first, first + 19, DEPTH)
    site.redis.config_set("slowlog-log-slower-than", 500)
    site.redis.config_set("slowlog-max-len", 100_000)
    site.redis.slowlog_reset()
    opened = site.project()
    assert sum(queue.depth for queue in overview(opened).queues) == queues * DEPTH + 1
    return opened


def check_ms(opened):
    began = time.perf_counter()
    overview(opened)
    return (time.perf_counter() - began) * 1000


def run(rounds):
    for framework in ("celery", "rq"):
        with project(framework) as small, project(framework) as large:
            sizes = fill(small, 100), fill(large, 1000)
            few, many = zip(*[list(map(check_ms, sizes)) for _ in range(rounds * 5)], strict=True)
            slowest = max((entry["duration"] for entry in large.redis.slowlog_get(100_000)), default=500) / 1000
        figures = f"100 queues {spread(few)}, 1,000 {spread(many)} ms: {ratio(many, few):.1f} times"
        yield (
            f"One check, {framework}",
            f"{figures}; slowest call {slowest:.1f} ms; targets 12 and 10",
            ratio(many, few) <= 12 and slowest <= 10,
        )
