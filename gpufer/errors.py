"""The errors that users are meant to read."""


class GpuferError(ValueError):
    """A wrong call or bad input. The message is one line that says what to do."""


class ClipError(GpuferError):
    """One clip cannot be described. In a run, the message becomes its row in `failures`."""
