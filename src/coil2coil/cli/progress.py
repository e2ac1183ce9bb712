"""A progress bar with the time left, or plain lines where the output goes to a log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")
Update = Callable[[str, float], None]
"""Takes a line of text, whose first word names the phase, and the share of that which is done."""


@contextmanager
def progress_bar(*, log: bool = True, show: bool = True) -> Iterator[Update]:
    """Without a terminal, `log` prints a line for each tenth."""
    began: dict[str, tuple[float, float]] = {}
    logged: set[tuple[str, int]] = set()
    bar = None

    def update(text: str, share: float) -> None:
        phase = text.split()[0]
        then, first = began.setdefault(phase, (time.monotonic(), share))
        line = f"{share:4.0%} {text}"
        if share > first:
            line += f", {timedelta(seconds=round((time.monotonic() - then) * (1 - share) / (share - first)))} left"
        if bar:
            bar.update(task, description=line, completed=share, visible=True)
        elif log and (tenth := (phase, int(10 * share))) not in logged:
            logged.add(tenth)
            print(line, file=sys.stderr)

    with ExitStack() as stack:
        if show and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
            bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
            task = bar.add_task("", total=1, visible=False)
        yield update


def track(update: Update, title: str, items: Iterable[Item], total: int = 0) -> Iterator[Item]:
    total = max(1, len(items) if isinstance(items, Sized) else total)
    update(f"{title} 0/{total}", 0)
    for count, item in enumerate(items, 1):
        yield item
        update(f"{title} {min(count, total)}/{total}", min(1, count / total))
