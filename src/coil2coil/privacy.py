"""Making names and header text safe to print."""

import logging
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable

LONGEST = 400  # characters of one identifier
UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae"})
LETTER = r"[^\W\d_]"
UNIT = rf" ?(?:[mu]?s|sec|min|[cm]m|k?hz|deg)(?!{LETTER})"
QUIET_MODULES = r"pydicom|nibabel|nrrd|pynetdicom|ismrmrd|pypulseq|brukerapi|coil2coil\.(formats|raw\.readers)"
QUIET_LOGGERS = ("pydicom", "nibabel.global")


def silence_libraries() -> None:
    """Keep readers' warnings out of this process's log. They quote headers and paths, and so may name a patient.

    This changes global settings, so it is for the command and its workers, and not for the Python function.
    """
    warnings.filterwarnings("ignore", module=QUIET_MODULES)
    for name in QUIET_LOGGERS:
        logging.getLogger(name).disabled = True


def scrubber(identifiers: Iterable[str]) -> Callable[[str], str]:
    """A function that blanks these names, numbers and dates wherever a text holds them, and defuses control codes."""
    words = {word for text in identifiers for spelling in _spellings(text[:LONGEST]) for word in _words(spelling)}
    clues = [(word, word[:4] if _is_date(word) else word) for word in sorted(words, key=len, reverse=True)]

    def scrub(text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        lower = text.lower()
        present = [word for word, clue in clues if clue in lower]  # few, even in a study of many patients
        names = "|".join(re.escape(word) for word in present if word.isalpha()) or "(?!)"
        rules = [rf"(?<!{LETTER})(?:{names}){{2,4}}(?!{LETTER})", *map(_rule, present)]  # first, names run together
        blanked = re.sub("|".join(rules), "***", text, flags=re.IGNORECASE)
        return "".join(letter if letter.isprintable() else "?" for letter in blanked)

    return scrub


def scrub_quotes(message: str, scrub: Callable[[str], str]) -> str:
    """Our own messages put a file's name in “these quotes”, and hold no other text of the user's."""
    return re.sub("“.*”", lambda quoted: scrub(quoted[0]), message, flags=re.DOTALL)


def readings(raw: bytes) -> set[str]:
    """What bytes of unknown character set may say."""
    return {raw.decode(encoding, "ignore").strip("\0 ") for encoding in ("utf-8", "latin-1")}


def _spellings(text: str) -> set[str]:
    """Müller, Mueller and Muller."""
    text = unicodedata.normalize("NFC", text.lower())
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return {text, text.translate(UMLAUTS), plain}


def _words(text: str) -> set[str]:
    """The whole, its parts, and its numbers without their leading zeros, which people leave out."""
    numbers = {number.lstrip("0") for number in re.findall(r"\d{4,}", text)}
    words = {text.strip(), *(part for part in re.split(r"[\W_]+", text) if len(part) > 3 or not part.isdigit())}
    return {word for word in words | numbers if len(word) >= (3 if word.isdigit() else 2 if _has_case(word) else 1)}


def _has_case(word: str) -> bool:
    return word.isascii() or word != word.upper()


def _is_date(word: str) -> bool:
    return len(word) == 8 and word.isdigit()


def _rule(word: str) -> str:
    """The shorter a word, the more it must stand apart, or "Li" would bite into "slice" and "CS" into "CS2"."""
    if _is_date(word):  # in any common order
        year, month, day = word[:4], word[4:6], word[6:]
        return "|".join(r"[\W_]?".join(parts) for parts in ((year, month, day), (day, month, year), (month, day, year)))
    literal = re.escape(word)
    if len(word) > 4 or not _has_case(word):
        return literal
    if word.isdigit():  # but not as part of a measurement, such as 218.8s or 0.218s
        return rf"(?<!\d)0*{literal}(?!\d|(?:[.,]\d+)?{UNIT})"
    if len(word) == 2:
        return rf"(?<![^\W_]){literal}(?![^\W_])"
    capital = "(?-i:(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z]))"
    initial = f"{LETTER}?" * (len(word) == 4)
    return rf"(?:(?<!{LETTER}){initial}|{capital}){literal}(?:(?!{LETTER})|{capital})"
