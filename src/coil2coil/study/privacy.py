"""Making names and header text safe to print."""

import re
import unicodedata
from collections.abc import Callable, Iterable

LONGEST = 400  # characters of one identifier
UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae"})


def scrubber(identifiers: Iterable[str]) -> Callable[[str], str]:
    """A function that blanks these names, numbers and dates wherever a text holds them, and defuses control codes."""
    words = {word for text in identifiers for spelling in _spellings(text[:LONGEST]) for word in _words(spelling)}
    clues = [(word, word[:4] if _is_date(word) else word) for word in sorted(words, key=len, reverse=True)]

    def scrub(text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        lower = text.lower()
        rules = [_rule(word) for word, clue in clues if clue in lower]  # few, even in a study of many patients
        blanked = re.sub("|".join(rules), "***", text, flags=re.IGNORECASE) if rules else text
        return "".join(letter if letter.isprintable() else "?" for letter in blanked)

    return scrub


def _spellings(text: str) -> set[str]:
    """Müller, Mueller and Muller."""
    text = unicodedata.normalize("NFC", text.lower())
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return {text, text.translate(UMLAUTS), plain}


def _words(text: str) -> set[str]:
    words = {text.strip(), *re.split(r"[\W_]+", text)}
    return {word for word in words if len(word) >= (4 if word.isdigit() else 2 if word.isascii() else 1)}


def _is_date(word: str) -> bool:
    return len(word) == 8 and word.isdigit()


def _rule(word: str) -> str:
    if _is_date(word):  # in any common order
        year, month, day = word[:4], word[4:6], word[6:]
        return "|".join(r"[\W_]?".join(parts) for parts in ((year, month, day), (day, month, year), (month, day, year)))
    # A short word counts only at the edges of another, or "Li" would take a bite out of "slice".
    start, literal, end = "(?<![a-z])", re.escape(word), "(?![a-z])"
    if len(word) > 3 or not word.isascii():
        return literal
    return f"{start}{literal}|{literal}{end}" if len(word) == 3 else f"{start}{literal}{end}"
