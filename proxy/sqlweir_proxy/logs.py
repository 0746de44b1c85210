"""The operator's log, on standard error. It holds no literal, value or secret."""

import logging
import traceback

log = logging.getLogger("sqlweir")


def log_fault(doing: str, error: BaseException) -> None:
    """A fault of our own. The exception's message may quote a statement, so only its type and place are told."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            log_fault(doing, member)
        return
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("internal error while %s: %s\n%s", doing, type(error).__name__, frames.rstrip())
