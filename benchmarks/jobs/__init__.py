"""What the benchmarks time. Each function runs in a process of its own, some in the peers'
environment, so each imports what it needs."""

import time
from collections.abc import Callable
from typing import Any


def timed(work: Callable[[], Any], warm_up: Callable[[], Any] = lambda: None) -> dict[str, Any]:
    """Times `work`, leaving out imports and set-up. What it returns must agree between tools."""
    warm_up()
    start, cpu = time.perf_counter(), time.process_time()
    check = work()
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu,
        "check": check,
    }
