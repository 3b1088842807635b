"""The `extenders` list: its checks, and what it changes in every profile."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduler.config.schema import PluginConfig, ProfileConfig
from scheduler.framework.remotes import ExtenderConfig
from scheduler.model.errors import FieldError


def check_extenders(extenders: Sequence[ExtenderConfig]) -> None:
    managed: set[str] = set()
    for index, extender in enumerate(extenders):
        path = f"extenders[{index}]"
        try:
            extender.check()
        except FieldError as error:
            raise error.under(path) from None
        if extender.prioritize_verb and not extender.weight:
            raise FieldError(f"{path}.weight", "must be above 0 when prioritizeVerb is set")
        if extender.bind_verb and any(earlier.bind_verb for earlier in extenders[:index]):
            raise FieldError(f"{path}.bindVerb", "only one extender may bind")
        for position, resource in enumerate(extender.managed_resources):
            at = f"{path}.managedResources[{position}].name"
            if "/" not in resource.name or "kubernetes.io/" in resource.name:
                raise FieldError(at, f"{resource.name!r} is not an extended resource, such as example.com/fpga")
            if resource.name in managed:
                raise FieldError(at, f"{resource.name} is listed twice")
            managed.add(resource.name)


def with_ignored_resources(profile: ProfileConfig, extenders: Sequence[ExtenderConfig]) -> ProfileConfig:
    ignored = [each.name for extender in extenders for each in extender.managed_resources if each.ignored_by_scheduler]
    if not ignored:
        return profile
    entries = list(profile.plugin_config)
    if all(entry.name != "NodeResourcesFit" for entry in entries):
        entries.append(PluginConfig("NodeResourcesFit"))
    for index, entry in enumerate(entries):
        own = entry.args.get("ignoredResources", [])
        if entry.name == "NodeResourcesFit" and isinstance(own, list):
            merged = own + [name for name in ignored if name not in own]
            entries[index] = replace(entry, args=entry.args | {"ignoredResources": merged})
    return replace(profile, plugin_config=tuple(entries))
