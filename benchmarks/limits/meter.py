"""What a piece of work costs."""

import gc
import resource
import tracemalloc
from contextlib import contextmanager


class Meter:
    """Time is of the CPU, with that of the child processes that have ended."""

    def __init__(self):
        self.seconds = 0.0
        self.peak_bytes = 0
        self.traces_memory = False  # which slows the work, so it is never timed at once

    @contextmanager
    def running(self):
        gc.collect()
        if self.traces_memory:
            tracemalloc.start()
        start = _cpu()
        try:
            yield
        finally:
            self.seconds = _cpu() - start
            self.peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()


def _cpu():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
