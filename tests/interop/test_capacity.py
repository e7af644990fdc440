"""Two replicas on a real Redis share a target's limits."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.processes import serving
from harness.provider import Reply
from harness.stores import Postgres, Redis, started

CHOICE = {"index": 0, "message": {"role": "assistant", "content": "done"}, "finish_reason": "stop"}
ANSWER = Reply.json({"choices": [CHOICE], "usage": {"prompt_tokens": 7, "completion_tokens": 1}})


def test_replicas_together_keep_to_a_concurrency_limit_and_answer_everything(mock, tmp_path):
    lock, open_calls = threading.Lock(), [0]

    def answer(_):
        with lock:
            open_calls.append(open_calls[-1] + 1)
        time.sleep(0.1)
        with lock:
            open_calls.append(open_calls[-1] - 1)
        return ANSWER

    mock.script(gpu=answer)
    with contextlib.ExitStack() as stack:
        redis, postgres = (stack.enter_context(started(kind)) for kind in (Redis, Postgres))
        config = {
            "providers": {"gpu": {"base_url": f"{mock.url}/gpu/v1", "limits": {"concurrency": 3}}},
            "store": {"database_url": postgres.url, "redis_url": redis.url},
        }
        replicas = []
        for name in "ab":
            (tmp_path / name).mkdir()
            replicas.append(stack.enter_context(serving(tmp_path / name, config)))

        def ask(n):
            body = {"model": f"gpu:model-{n % 3}", "messages": [{"role": "user", "content": str(n)}]}
            return replicas[n % 2].call("POST", "/v1/chat/completions", body)["choices"][0]["message"]["content"]

        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(ask, range(32))) == ["done"] * 32
    assert max(open_calls) == 3
