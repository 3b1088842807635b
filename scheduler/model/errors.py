"""Failures that are the user's to fix, and so are reported in one line, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class BerthError(Exception):
    """Something around us is wrong: an unreachable server, a missing permission, a port in use."""


class InputError(BerthError):
    """A file, object or argument is wrong."""


class FieldError(InputError):
    """One field is wrong. `path` grows at its front as the error passes up through the enclosing fields."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)
        self.path = path
        self.problem = problem

    def under(self, parent: str) -> "FieldError":
        return FieldError(".".join(part for part in (parent, self.path) if part), self.problem)

    @classmethod
    def from_msgspec(cls, error: Exception) -> "FieldError":
        problem, _, path = str(error).partition(" - at `$")
        return cls(path.strip(".`"), problem if problem.startswith("JSON") else problem[:1].lower() + problem[1:])


def the_extra(name: str) -> str:
    """By path, since whatever an index has under our name is not ours."""
    return f"the extra `{name}`: in berth's source folder, run pip install '.[{name}]'"


def did_you_mean(word: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """A suffix for an error message that names the nearest valid spelling, or "" if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), by_folded, n=1, cutoff=likeness)
    return f'; did you mean "{by_folded[nearest[0]]}"?' if nearest else ""
