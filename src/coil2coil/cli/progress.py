"""A progress bar with the time left, or plain lines where the output goes to a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yields a function that takes a line of text, whose first word names the phase, and the share that is done."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    began: dict[str, tuple[float, float]] = {}
    logged: set[tuple[str, int]] = set()

    def update(text: str, share: float) -> None:
        phase = text.split()[0]
        then, first_share = began.setdefault(phase, (time.monotonic(), share))
        line = f"{share:4.0%} {text}"
        if share > first_share:
            line += (
                f", {timedelta(seconds=round((time.monotonic() - then) * (1 - share) / (share - first_share)))} left"
            )
        bar.update(task, description=line, completed=share, visible=True)
        if not console.is_terminal and (tenth := (phase, int(10 * share))) not in logged:
            logged.add(tenth)
            console.print(line)

    bar = Progress(*columns, console=console, transient=True)
    task = bar.add_task("", total=1, visible=False)
    if console.is_terminal:
        with bar:
            yield update
    else:
        yield update
