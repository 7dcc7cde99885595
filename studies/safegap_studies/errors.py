"""The error that is the user's to mend."""


class InputError(ValueError):
    """A flag or file is wrong. The message is one line: where, the cause, and the remedy."""
