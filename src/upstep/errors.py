"""The errors and warnings that upstep raises on purpose."""


class UpstepError(ValueError):
    """Bad input. The message names the cause and what to do about it."""


class SpecError(UpstepError):
    """A spec is malformed or contradicts itself."""


class DataError(UpstepError):
    """A table cannot be read, or does not fit the spec."""


class ModelError(UpstepError):
    """A model is damaged, or cannot be turned into a policy."""


class GoalError(UpstepError):
    """No rule was found that meets the stated limits."""


class WriteError(UpstepError, OSError):
    """An output could not be written, so any earlier file of its name is as it was."""


class UpstepWarning(UserWarning):
    """A result is right, but probably not what was wanted."""


class ReferralWarning(UpstepWarning):
    """Some rows were referred. `bad_values` counts those referred for a cell, and not by a knock-out rule."""

    def __init__(self, message: str, bad_values: int = 0) -> None:
        super().__init__(message)
        self.bad_values = bad_values
