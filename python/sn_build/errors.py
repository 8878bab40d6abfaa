"""What libsn's failures become."""

import enum


class Status(enum.IntEnum):
    """sn_status, as sn.h has it."""

    INVALID = 1
    NOT_FOUND = 2
    UNSUPPORTED = 3
    CORRUPT = 4
    IO = 5
    MEMORY = 6
    NO_DEVICE = 7
    DEVICE = 8
    FAILED = 9


class Error(RuntimeError):
    """A refusal or a failure. Its text names the cause."""

    def __init__(self, message: str, status: int = Status.INVALID) -> None:
        super().__init__(message)
        self.status = Status(status)
