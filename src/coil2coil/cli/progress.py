"""Showing progress on standard error: a bar on a terminal, and plain lines in a log."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")
Update = Callable[[str, float], None]
"""Takes a line of text and the fraction of the current phase that is done. A fall in that starts a new phase."""

LOG_LINES_PER_PHASE = 10
BAR_WIDTH = 20


@contextmanager
def progress_bar(*, log: bool = True, show: bool = True) -> Iterator[Update]:
    """Yield a function that reports progress, together with Rich's estimate of the time remaining.

    Args:
        log: Where no bar is drawn, print a line for each tenth of a phase.
        show: Draw a bar if standard error is a terminal.
    """
    is_drawn = show and sys.stderr.isatty()
    if not (is_drawn or log):
        yield lambda text, fraction: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    description = TextColumn("{task.description}", markup=False)
    columns = BarColumn(BAR_WIDTH), TaskProgressColumn(), description, TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_drawn)
    bar.add_task("", total=1, visible=False)
    (task,) = bar.tasks
    logged_step = None

    def update(text: str, fraction: float) -> None:
        nonlocal logged_step
        if fraction < task.completed:
            bar.reset(task.id, completed=0)
            logged_step = None
        bar.update(task.id, description=text, completed=fraction, visible=True)
        step = int(LOG_LINES_PER_PHASE * fraction)
        if not is_drawn and step != logged_step:
            logged_step = step
            remaining = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
            print(f"{fraction:4.0%} {text}{remaining}", file=sys.stderr)

    with bar if is_drawn else nullcontext():
        yield update


def track(update: Update, title: str, items: Iterable[Item], total: int = 0) -> Iterator[Item]:
    """Yield the items, and report each as done when the next is asked for. `total` stands in if they have no length."""
    total = max(1, len(items) if isinstance(items, Sized) else total)
    update(f"{title} 0/{total}", 0)
    for count, item in enumerate(items, 1):
        yield item
        update(f"{title} {min(count, total)}/{total}", min(1, count / total))
