"""The one error that users are meant to see."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line with the cause and the remedy."""
