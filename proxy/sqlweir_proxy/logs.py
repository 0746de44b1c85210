"""The operator's log, on standard error. It holds no literal, value or secret."""

import errno
import logging
import traceback

log = logging.getLogger("sqlweir")

_WANTS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # the operator can mend these, so they are told in words


def log_fault(doing: str, error: BaseException) -> None:
    """A fault of our own. The exception's message may quote a statement, so only its type and place are told."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            log_fault(doing, member)
        return
    if isinstance(error, OSError) and error.errno in _WANTS:
        return log.error("failed while %s: %s", doing, error.strerror)
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("internal error while %s: %s\n%s", doing, type(error).__name__, frames.rstrip())
