"""Cores that no block is using, lent to the clients of those that are running."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np


class SpareCores:
    def __init__(self, threads: int) -> None:
        self.threads, self.blocks_left = threads, threads
        self.pool = ThreadPoolExecutor(threads)

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yield the results in order, so that no sum depends on the number of cores."""
        if self.blocks_left >= self.threads or len(items) < 2:
            yield from map(work, items)
            return
        waiting = deque[Future[Any]]()
        try:
            for item in items:
                waiting.append(self.pool.submit(np.errstate(all="ignore")(work), item))
                if len(waiting) > self.threads:  # results may be large, so few are held
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            wait(waiting)
