"""Keeping patient identifiers and control characters out of the file names and header text that are printed."""

import logging
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable

MAX_IDENTIFIER_LENGTH = 400
"""Only this many characters of an identifier are used, which bounds the time that a damaged header can take."""
MIN_NAME_LETTERS, MIN_NUMBER_DIGITS = 2, 3
"""Shorter words are not blanked, except in scripts without case, where one character can be a whole name."""
MAX_SHORT_WORD = 4
"""A word of up to this many characters is blanked only where it stands apart, since it also occurs by chance."""
DATE_DIGITS, YEAR_DIGITS = 8, 4
"""DICOM writes a date as YYYYMMDD."""
TRANSLITERATIONS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae"})

LETTER = r"[^\W\d_]"
LETTER_OR_DIGIT = r"[^\W_]"
CAMEL_CASE_BOUNDARY = "(?-i:(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z]))"
UNIT = rf" ?(?:[mu]?s|sec|min|[cm]m|k?hz|deg)(?!{LETTER})"
NEVER_MATCHES = "(?!)"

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
    """Make a function that replaces these identifiers in a text by "***", and control characters by "?".

    People name folders after patients in many ways. So the function also finds the parts of a name, names that were run
    together or transliterated, numbers without their leading zeros, and dates in another order.

    Args:
        identifiers: Names, IDs and dates as a header gives them, such as "Müller^Anna" and "19470929".
    """
    words: set[str] = set()
    for identifier in identifiers:
        for spelling in _spellings(identifier[:MAX_IDENTIFIER_LENGTH]):
            words |= _words(spelling)
    # A word can occur only where its clue does. That test is quick, and leaves few words even in a large study.
    longest_first = sorted(words, key=len, reverse=True)
    clues = {word: word[:YEAR_DIGITS] if _is_date(word) else word for word in longest_first}

    def scrub(text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        lower = text.lower()
        candidates = [word for word, clue in clues.items() if clue in lower]
        any_name = "|".join(re.escape(word) for word in candidates if word.isalpha()) or NEVER_MATCHES
        names_run_together = rf"(?<!{LETTER})(?:{any_name}){{2,4}}(?!{LETTER})"
        patterns = [names_run_together, *map(_pattern, candidates)]
        blanked = re.sub("|".join(patterns), "***", text, flags=re.IGNORECASE)
        return "".join(letter if letter.isprintable() else "?" for letter in blanked)

    return scrub


def scrub_quotes(message: str, scrub: Callable[[str], str]) -> str:
    """Apply `scrub` to the part of a message within “these quotes”, the only place where ours hold a user's text."""
    return re.sub("“.*”", lambda quoted: scrub(quoted[0]), message, flags=re.DOTALL)


def possible_decodings(raw: bytes) -> set[str]:
    """Decode bytes of an unknown character set both as UTF-8 and as Latin-1."""
    return {raw.decode(encoding, "ignore").strip("\0 ") for encoding in ("utf-8", "latin-1")}


def _spellings(text: str) -> set[str]:
    """Return a text in lower case as it is, transliterated and without accents: müller, mueller and muller."""
    text = unicodedata.normalize("NFC", text.lower())
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return {text, text.translate(TRANSLITERATIONS), plain}


def _words(text: str) -> set[str]:
    """Return the words to look for: the whole identifier, its parts, and its numbers without their leading zeros."""
    numbers = {number.lstrip("0") for number in re.findall(r"\d{4,}", text)}
    parts = {part for part in re.split(r"[\W_]+", text) if len(part) > MIN_NUMBER_DIGITS or not part.isdigit()}
    return {word for word in {text.strip(), *parts, *numbers} if len(word) >= _min_length(word)}


def _min_length(word: str) -> int:
    if word.isdigit():
        return MIN_NUMBER_DIGITS
    return MIN_NAME_LETTERS if _has_case(word) else 1


def _has_case(word: str) -> bool:
    """Whether a word in lower case is written in a script that has capitals, as Latin has and Chinese has not."""
    return word.isascii() or word != word.upper()


def _is_date(word: str) -> bool:
    return len(word) == DATE_DIGITS and word.isdigit()


def _pattern(word: str) -> str:
    """Return the regular expression that finds one word of an identifier.

    The shorter a word is, the more clearly it must stand apart. Otherwise the name "Li" would blank part of "slice".
    """
    if _is_date(word):
        year, month, day = word[:4], word[4:6], word[6:]
        common_orders = [(year, month, day), (day, month, year), (month, day, year)]
        return "|".join(r"[\W_]?".join(parts) for parts in common_orders)
    literal = re.escape(word)
    if len(word) > MAX_SHORT_WORD or not _has_case(word):
        return literal
    if word.isdigit():  # but not as part of a measurement, such as 218.8s or 0.218s
        return rf"(?<!\d)0*{literal}(?!\d|(?:[.,]\d+)?{UNIT})"
    if len(word) == MIN_NAME_LETTERS:
        return rf"(?<!{LETTER_OR_DIGIT}){literal}(?!{LETTER_OR_DIGIT})"
    optional_initial = f"{LETTER}?" if len(word) == MAX_SHORT_WORD else ""
    word_start = rf"(?:(?<!{LETTER}){optional_initial}|{CAMEL_CASE_BOUNDARY})"
    word_end = rf"(?:(?!{LETTER})|{CAMEL_CASE_BOUNDARY})"
    return word_start + literal + word_end
