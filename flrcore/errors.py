"""The errors that flrcore raises. Each says what is wrong and what would do."""


class InputError(ValueError):
    """An argument has the wrong shape, type or range."""


class InsufficientDataError(InputError):
    """The curves are well formed but cannot support an answer."""
