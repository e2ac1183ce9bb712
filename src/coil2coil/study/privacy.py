"""Making names and header text safe to print."""

import re
from collections.abc import Callable, Iterable

LONGEST = 400


def scrubber(identifiers: Iterable[str]) -> Callable[[str], str]:
    """A function that blanks these names, numbers and dates wherever a text holds them, and drops control codes."""
    words = {word for identifier in identifiers for word in _words(identifier[:LONGEST])}
    # Short words count only on their own, or "Li" would take a bite out of "slice".
    rules = [
        re.escape(word) if len(word) > 3 else rf"(?<![a-z]){re.escape(word)}|{re.escape(word)}(?![a-z])"
        if len(word) == 3 else rf"(?<![a-z]){re.escape(word)}(?![a-z])"
        for word in sorted(words, key=len, reverse=True)
    ]  # fmt: skip
    rules += [
        rf"{w[:4]}\W{w[4:6]}\W{w[6:]}|(?:{w[6:]}\W?{w[4:6]}|{w[4:6]}\W?{w[6:]})\W?{w[:4]}" for w in words if _is_date(w)
    ]
    pattern = re.compile("|".join(rules).replace(r"\W", r"[\W_]") or "(?!)", re.IGNORECASE)

    def scrub(text: str) -> str:
        return "".join(letter if letter.isprintable() else "?" for letter in pattern.sub("***", text))

    return scrub


def _words(identifier: str) -> set[str]:
    words = {identifier.strip(), *re.split(r"[\W_]+", identifier)}
    return {word for word in words if len(word) >= (4 if word.isdigit() else 2 if word.isascii() else 1)}


def _is_date(word: str) -> bool:
    return len(word) == 8 and word.isdigit()
