"""The HTML report of a run: a self-contained viewer that shows each series before and after, and what was removed."""
