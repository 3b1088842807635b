"""Whether a device meets a CEL selector. Devices that agree in what the selector reads share one evaluation."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from scheduler.framework.faults import quoted
from scheduler.model.devices import Device, Trait
from scheduler.model.errors import the_extra

Verdict = bool | str  # or what went wrong

_MOST_VERDICTS = 4096  # of one selector
_MOST_CHARACTERS = 10_240  # the API's limit
_LOOKUP = r"\bdevice\s*\.\s*(attributes|capacity)\s*\["
_ONE_TRAIT = re.compile(rf"""{_LOOKUP}\s*["']([-.\w]+)["']\s*\]\s*(?:\.\??(\w+)\b(?!\s*\()|\[["'](\w+)["']\])""")
_OTHER_USE = re.compile(r"\bdevice\b(?!\s*\.\s*driver\b)")
_ENUMERATING = re.compile(r"\b(in|size|all|exists|exists_one|filter|map)\b")
_DOMAIN = re.compile(r"""(?=["']([-.\w]+)["'])""")


class _Selector:
    def __init__(self, expression: str) -> None:
        self._verdicts: dict[object, Verdict] = {}
        self._domains = _DOMAIN.findall(expression)
        # None if it may read anything. Most read an attribute or two, and never the serial number.
        self._reads: list[tuple[str, str]] | None = None
        if not _OTHER_USE.search(_ONE_TRAIT.sub("", expression)):
            self._reads = [(part, f"{domain}/{a or b}") for part, domain, a, b in _ONE_TRAIT.findall(expression)]
        self._counts_domains = bool(_ENUMERATING.search(expression))
        self._problem = ""
        try:
            from scheduler.devices import cel_library

            self._library = cel_library
            if len(expression) > _MOST_CHARACTERS:
                raise RuntimeError(f"it is longer than {_MOST_CHARACTERS:,} characters")
            cel_library.environment().compile(expression)  # so that an error quotes it as it was written
            # Looking up an unknown domain gives an empty map, though `in` does not find it.
            self._program = cel_library.environment().compile(re.sub(_LOOKUP, r"device.padded_\1[", expression))
        except ImportError:
            self._problem = f"selectors need {the_extra('devices')}"
        except RuntimeError as error:
            self._problem = f"CEL compile error: {_plain(str(error))}"

    def verdict(self, device: Device) -> Verdict:
        if self._reads is None:
            read: list[Any] = [tuple(device.attributes.items()), tuple(device.capacity.items())]
        else:
            read = [getattr(device, part).get(name) for part, name in self._reads]
        key = device.id[0], *read
        if key not in self._verdicts:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts.clear()
            self._verdicts[key] = self._problem or self._evaluate(device)
        return self._verdicts[key]

    def _evaluate(self, device: Device) -> Verdict:
        data: dict[str, Any] = {"driver": device.id[0], "allowMultipleAllocations": False}
        try:
            for part in ("attributes", "capacity"):
                data[part] = self._by_domain(getattr(device, part))
                data[f"padded_{part}"] = {domain: {} for domain in (device.id[0], *self._domains)} | data[part]
                data[part] = data[part if self._counts_domains else f"padded_{part}"]  # which may be bound to a name
        except ValueError as error:
            return f"CEL runtime error: {error}"
        result = self._program.eval(data={"device": data})
        if isinstance(value := result.value(), bool):
            return value
        problem = _plain(value) if result.type().name() == "ERROR" else "the result is not a bool"
        return f"CEL runtime error: {problem}"

    def _by_domain(self, traits: Mapping[str, Trait]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {}
        for name, (kind, value) in traits.items():
            domain, _, short = name.partition("/")
            is_typed = kind in ("quantity", "version")
            domains.setdefault(domain, {})[short] = getattr(self._library, kind)(value) if is_typed else value
        return domains


def _plain(message: str) -> str:
    message = message.replace("map(string, dyn))", "quantity or version); compare those with compareTo")
    return quoted(re.sub(r"^([A-Z_]+: )+(<input>:)?", "", message).partition("\n")[0])


_selector = lru_cache(maxsize=256)(_Selector)


def verdicts(expressions: tuple[str, ...], devices: tuple[Device, ...]) -> tuple[Verdict, ...]:
    """For each device, whether it meets them all. The first that it does not meet ends the matter."""
    found: list[Verdict] = [True] * len(devices)
    for selector in map(_selector, expressions):
        found = [selector.verdict(device) if met is True else met for device, met in zip(devices, found, strict=True)]
    return tuple(found)
