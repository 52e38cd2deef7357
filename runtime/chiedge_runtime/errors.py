"""The exceptions that users are meant to see."""


class ChiedgeError(ValueError):
    """Bad input, or a request that cannot be met. The message is one line that names the cause."""


class BudgetError(ChiedgeError):
    """A memory budget is too small. `needed` is the least that would do, in bytes."""

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed
