"""What a configuration means to the core."""

from dataclasses import dataclass

from scheduler.framework.extenders import ExtenderConfig
from scheduler.framework.profile import Profile
from scheduler.model.kinds import KINDS, NODE, POD, Kind
from scheduler.model.objects import Pod


@dataclass(frozen=True)
class Policy:
    profiles: dict[str, Profile]
    initial_backoff_seconds: float
    max_backoff_seconds: float
    extenders: tuple[ExtenderConfig, ...]

    def profile_or_first(self, scheduler_name: str) -> Profile:
        """Offline, a pod that names no profile of ours is judged by the first."""
        return self.profiles.get(scheduler_name) or next(iter(self.profiles.values()))

    def extenders_of(self, pod: Pod) -> list[ExtenderConfig]:
        return [extender for extender in self.extenders if extender.handles(pod)]

    def backoff_seconds(self, attempts: int) -> float:
        return min(self.initial_backoff_seconds * 2.0 ** min(max(attempts - 1, 0), 32), self.max_backoff_seconds)

    @property
    def watches(self) -> list[Kind]:
        """The kinds of object that the enabled plugins read."""
        needed = {kind for profile in self.profiles.values() for step in profile.steps for kind in step.plugin.watches}
        return [kind for kind in KINDS.values() if kind in needed or kind in (NODE, POD)]
