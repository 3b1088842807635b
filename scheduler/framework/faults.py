"""A plugin's exception, in words that are safe to put on a pod or in a log."""

import os
import re
import reprlib
import traceback
from pathlib import Path

MOST_QUOTED = 300  # characters of someone else's text in one of our messages

_MOST_FRAMES = 20
_SECRET_NAME = re.compile("token|secret|passw|key|credential|auth", re.IGNORECASE)
_SECRET_TEXT = re.compile(r"(?<=Bearer )[^\s'\"]+|(?<=Basic )[^\s'\"]+|(?<=://)[^/\s@]+(?=@)")
_SHORTEST_SECRET = 6


class PluginError(Exception):
    """A plugin raised, or broke its contract. That affects one pod, and nothing else."""

    def __init__(self, message: str, plugin: str = "", cause: BaseException | None = None) -> None:
        super().__init__(message)
        self.plugin = plugin
        self.cause = cause


class NoDataError(Exception):
    pass


class AnswerError(Exception):
    def __init__(self, answer: object, wanted: str) -> None:
        brief = reprlib.Repr()
        brief.maxother = 100
        super().__init__(f"it returned {brief.repr(answer)}, and must return {wanted}")


def quoted(text: str) -> str:
    """A plugin's words, within bounds, and without the lone surrogates that could not be sent anywhere."""
    return text[:MOST_QUOTED].encode(errors="replace").decode()


def redacted(text: str) -> str:
    """Libraries quote headers and addresses in their errors, and plugins get their credentials from the environment."""
    for name, value in os.environ.items():
        if len(value.strip()) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            text = text.replace(value.strip(), f"${name}")
    return _SECRET_TEXT.sub("***", text)


def line_in(error: BaseException, file: str) -> int | None:
    """The last line of the file that the exception passed through."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    return lines[-1] if lines else None


def described(error: BaseException, file: str) -> str:
    """An exception from a user's code, and where it came from."""
    line = line_in(error, file)
    places = ([f"{Path(file).name}:{line}"] if line else []) + getattr(error, "__notes__", [])[-1:]
    kind = "" if isinstance(error, AnswerError | NoDataError) else f"{type(error).__name__}: "
    text = quoted(redacted(f"{kind}{error}".removesuffix(": ")))
    return f"{text} ({', '.join(places)})" if places else text


def frames(stack: traceback.StackSummary) -> list[str]:
    """For a log. Neither variables nor source lines are shown."""
    return [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in stack[-_MOST_FRAMES:]]
