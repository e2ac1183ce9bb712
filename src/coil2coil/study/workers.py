"""Running tasks in this process, in several processes on this machine, or on a Dask cluster."""

import logging
import os
import pickle
import signal
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from coil2coil import __version__
from coil2coil.allocation import tune_allocation
from coil2coil.errors import InputError
from coil2coil.privacy import silence_libraries
from coil2coil.resources import end_with_parent, usable_memory

Answer = TypeVar("Answer")
Task = Callable[[int], Answer]
"""A task can be pickled, and takes the number of threads that it may use. Running it twice must do no harm."""

WORKER_BYTES = 300 * 10**6
"""What a worker holds before it reads an image: its libraries, the model, and the network's working memory."""
MEMORY_SHARE = 0.75
"""Of the usable memory, the workers together are planned to take this much at most."""
START_SECONDS = 0.6
"""A worker imports its libraries for this long."""
MIN_SECONDS_PER_PROCESS = 2 * START_SECONDS
"""A further process is started only for at least this much work."""


@dataclass(frozen=True)
class Cost:
    """A rough forecast for one task. It decides how tasks are spread, and never a result."""

    seconds: float  # on one core
    memory: int = 0  # bytes, at its peak


@dataclass(frozen=True)
class Workers:
    """The processors that a run may use."""

    threads: int = 1  # over all processes; on a cluster, for each task
    processes: int | None = 1  # None leaves their number to `count`
    scheduler: str | None = None  # the address of a Dask scheduler

    def count(self, costs: Sequence[Cost]) -> int:
        """Return the number of processes for these tasks. With 1, this process does them itself.

        Unless the user has set it, it is the least of: the number of threads; the number of the largest tasks that fit
        in memory side by side; and the total time over that of the longest task or `MIN_SECONDS_PER_PROCESS`. With more
        processes than the last, one task would outlast the others, and would finish sooner with more threads.
        """
        if self.processes or len(costs) < 2:
            return max(1, min(self.processes or 1, len(costs)))
        total = sum(cost.seconds for cost in costs)
        longest = max(cost.seconds for cost in costs)
        largest_first = sorted((WORKER_BYTES + cost.memory for cost in costs), reverse=True)
        room = MEMORY_SHARE * usable_memory()
        n_fitting = sum(together <= room for together in accumulate(largest_first))
        n_busy = round(total / max(longest, MIN_SECONDS_PER_PROCESS))
        return max(1, min(self.threads, n_fitting, n_busy))

    def are_used_for(self, costs: Sequence[Cost]) -> bool:
        """Return whether these tasks would be sent to other processes."""
        return bool(self.scheduler and costs) or self.count(costs) > 1

    def run(self, tasks: Sequence[Task[Answer]], costs: Sequence[Cost]) -> Generator[tuple[int, Answer]]:
        """Yield each task's index and answer as it ends. Closing the generator abandons the tasks that remain.

        The longest tasks are started first. Any that the workers leave undone are run in this process.
        """
        left = dict(enumerate(tasks))
        if self.are_used_for(costs):
            n_processes = 1 if self.scheduler else self.count(costs)
            threads = max(1, self.threads // n_processes)
            longest_first = sorted(left, key=lambda index: -costs[index].seconds)
            requests = (_Request(index, threads, pickle.dumps(tasks[index])) for index in longest_first)
            replies = _on_cluster(requests, self.scheduler) if self.scheduler else _in_processes(requests, n_processes)
            with closing(replies):
                for reply in replies:
                    del left[reply.index]
                    if not left:
                        # joblib keeps its workers for the next tasks only if its generator is run to the end.
                        next(replies, None)
                    yield reply.index, reply.result()
        for index, task in left.items():
            yield index, task(self.threads)


@dataclass(frozen=True)
class _Request:
    """A pickled task on its way to a worker. Dask logs the arguments of a failed task, so its repr shows no content."""

    index: int
    threads: int
    task: bytes = field(repr=False)
    version: str = field(default_factory=lambda: __version__)


@dataclass(frozen=True)
class _Reply:
    """What a task returned or raised. An error is sent back and not raised, since a worker would log its text."""

    index: int
    answer: Any = field(default=None, repr=False)
    error: Exception | None = field(default=None, repr=False)

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.answer


def _execute(request: _Request) -> _Reply:
    """Run one task in a worker, after checking that the worker has the same release."""
    silence_libraries()
    try:
        if request.version != __version__:
            raise InputError(f"a worker has coil2coil {__version__}; install {request.version} on every machine")
        return _Reply(request.index, pickle.loads(request.task)(request.threads))
    except Exception as error:
        error.add_note(f"In a worker:\n{''.join(traceback.format_tb(error.__traceback__))}")
        return _Reply(request.index, error=error)


def _in_processes(requests: Generator[_Request], n_processes: int) -> Generator[_Reply]:
    """Run the tasks in joblib's processes, and yield the replies as they come.

    This stops early if a worker is killed, most likely for lack of memory. The caller then does the rest one by one.
    """
    with joblib.parallel_config("loky", inner_max_num_threads=1):  # of BLAS; a task starts its own threads
        pool = joblib.Parallel(
            n_processes,
            return_as="generator_unordered",
            batch_size=1,
            initializer=_initialise_worker,
            initargs=(os.getpid(), Path.cwd()),
        )
    with suppress(TerminatedWorkerError):
        yield from pool(map(joblib.delayed(_execute), requests))


def _initialise_worker(parent: int, folder: Path) -> None:
    """Prepare a new worker process.

    joblib reuses workers only if these arguments are the same, so none is left in the folder of an earlier run.
    """
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the parent ends the others
    end_with_parent(parent)
    tune_allocation()


def _on_cluster(requests: Generator[_Request], address: str) -> Generator[_Reply]:
    """Run the tasks on a Dask cluster, and yield the replies as they come. A lost worker's task goes to another.

    This uses Dask's own client. joblib's backend would do the work itself on a cluster of one core, and needs workers
    to be there at the start, which those in a batch queue are not.
    """
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError('`scheduler` needs Dask: pip install "coil2coil[cluster]"') from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it prints tracebacks for a lost connection
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {address}; give its address, as in tcp://HOST:8786") from None
    with client:
        try:
            for future in as_completed(client.map(_execute, list(requests), pure=False), loop=client.loop):
                yield future.result()
        except KilledWorker:
            raise InputError("one series has killed several workers; give each more memory, and run again") from None
        except (CancelledError, OSError):
            raise InputError("the Dask scheduler has gone; run the same command again to finish") from None
        except (ImportError, AttributeError):
            raise InputError(f"a worker lacks coil2coil {__version__}; install it on every machine") from None
