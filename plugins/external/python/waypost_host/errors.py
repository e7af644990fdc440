"""Describes exceptions. An exception's text may quote a user's prompt, so the form for the log leaves it out."""

import logging
import os
import sys
import threading
import traceback
from typing import Any


def with_summary(error: Exception, summary: str | None = None) -> Exception:
    """Attaches text that is known to hold no prompt, and so may be logged. By default that is the error's own text."""
    vars(error)["log_summary"] = summary or str(error)
    return error


def describe(error: BaseException, *, for_log: bool = False) -> str:
    """Returns the exception's type, text, file and line. With `for_log`, only a summary can stand for the text."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    place = f" ({os.path.basename(frames[-1].filename)}:{frames[-1].lineno})" if frames else ""
    text = vars(error).get("log_summary") or ("" if for_log else str(error))
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"


def redact_printed_exceptions() -> None:
    """Removes the text from exceptions that Python or `logging` prints, because standard error goes to the log."""
    make_record = logging.getLogRecordFactory()

    def redact(value: Any) -> Any:
        return describe(value, for_log=True) if isinstance(value, BaseException) else value

    def make_redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        record.msg = redact(record.msg)
        if isinstance(record.args, tuple):
            record.args = tuple(map(redact, record.args))
        if record.exc_info:
            record.exc_text, record.exc_info = redact(record.exc_info[1]), None
            # After its first line, asyncio's message repeats the exception's text.
            if record.name == "asyncio":
                record.msg = str(record.msg).partition("\n")[0]
        return record

    def print_uncaught(uncaught: Any) -> None:
        if uncaught.exc_type is not SystemExit:
            print(f"Uncaught {redact(uncaught.exc_value)}", file=sys.stderr)

    logging.setLogRecordFactory(make_redacted_record)
    threading.excepthook = sys.unraisablehook = print_uncaught
