"""The two failures that are the input's fault. Users see their message and no traceback."""

ERROR_PREFIX = "affectflow: error: "


class InputError(Exception):
    """Something the user must fix before the run can go on. Names the file and the cause."""


class UnusableError(InputError):
    """One recording or segment cannot be used. It is listed with this reason and skipped."""
