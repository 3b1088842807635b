"""`berth simulate` and `berth snapshot`."""

import gc
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cli import render
from scheduler.cli.commands import Flags, Rules, note_unserved, plugins_print_to_stderr, reaching_out, read, show_json
from scheduler.cli.text import complain, counted, show
from scheduler.config import load
from scheduler.core.policy import Policy
from scheduler.framework.faults import PluginError
from scheduler.model.errors import InputError
from scheduler.offline import files
from scheduler.offline.manifests import Snapshot
from scheduler.offline.simulate import simulate
from scheduler.offline.summary import fullness

_PODS_WORTH_A_BAR = 3000


class Question(NamedTuple):
    paths: list[str]
    live: bool
    compare: str | None
    check: bool
    as_json: bool


def what_if(question: Question, flags: Flags, rules: Rules) -> int:
    with plugins_print_to_stderr():
        cluster = Cluster()
        other = rules.for_deciding(question.compare) if question.compare else None
        if question.live:
            snapshot, policy = _live(question.paths, flags, rules, cluster)
        else:
            policy = load.build_policy(rules.for_deciding(), rules.registry, cluster)
            *_, namespace = flags
            snapshot = read(question.paths, namespace or "default")
        note_unserved([pod for pod in snapshot.pods if not pod.node_name], policy)
        runs = [_run(files.display_name(rules.config_path or "current"), snapshot, policy, cluster)]
        if other and question.compare:
            cluster = Cluster()
            policy = load.build_policy(other, rules.registry, cluster)
            runs.append(_run(files.display_name(question.compare), snapshot, policy, cluster))
    if question.check and snapshot.skipped and not runs[0].outcomes:
        raise InputError("--check found no pod to place, and objects of other kinds were skipped")
    if question.as_json:
        show_json(render.simulation_data(runs))
    else:
        show(render.simulation_text(runs))
    pending = {(each.namespace, each.name) for run in runs for each in run.outcomes if not each.node}
    went_wrong = bool(pending - snapshot.bystanders) or any(run.failed for run in runs)
    return 2 if snapshot.problems else int(question.check and went_wrong)


def _live(paths: list[str], flags: Flags, rules: Rules, cluster: Cluster) -> tuple[Snapshot, Policy]:
    from scheduler.kube.credentials import Target
    from scheduler.offline.cluster_copy import copy_manifests
    from scheduler.offline.deployed import choose_judge

    given = rules.for_deciding() if rules.config_path else None
    gc.disable()
    copy = copy_manifests(Target(*flags))
    snapshot = read(paths, copy.namespace, copy.found)
    given_kinds = {getattr(each, "kind", "") for each in snapshot.objects}
    snapshot.missing = {kind: why for kind, why in copy.missing.items() if kind not in given_kinds}
    name = next((pod.spec.scheduler_name for pod in reversed(snapshot.pods) if not pod.node_name), "")
    judge = choose_judge(name, copy.deployed, given, rules.own_file, rules.registry, cluster)
    for note in (*copy.notes, f"using {judge.source}", *judge.omissions):
        complain(note)
    return snapshot, judge.policy


def _run(title: str, snapshot: Snapshot, policy: Policy, cluster: Cluster) -> render.Run:
    unrefreshed, total = list[PluginError](), sum(not pod.node_name for pod in snapshot.pods)
    with reaching_out(policy, unrefreshed) as ask, _progress(total) as advance:
        outcomes, failures = simulate(snapshot, policy, cluster, ask, advance)
    for plugin, count in Counter(error.plugin for error in failures if error.plugin).items():
        first = next(error for error in failures if error.plugin == plugin)
        complain(f"{plugin} failed {counted(count, 'time')}; first, {first}")
    return render.Run(title, outcomes, fullness(cluster), bool(failures or unrefreshed))


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    if total < _PODS_WORTH_A_BAR or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Placing pods", total=total)
        yield lambda done: bar.update(task, completed=done)


def save_snapshot(path: str | None, flags: Flags) -> None:
    from scheduler.kube.credentials import Target
    from scheduler.offline.cluster_copy import copy_manifests

    gc.disable()
    copy = copy_manifests(Target(*flags))
    for note in copy.notes:
        complain(note)
    if path is None or path == "-":
        sys.stdout.buffer.writelines(copy.as_snapshot())
        return
    try:
        if Path(path).exists() and not Path(path).is_file():  # such as /dev/stdout, which must not be replaced
            with Path(path).open("wb") as stream:
                stream.writelines(copy.as_snapshot())
            return
        # Readable by its owner alone, and never half written over an earlier one.
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            (whole := Path(folder) / "snapshot").touch(0o600)
            with whole.open("wb") as file:
                file.writelines(copy.as_snapshot())
            whole.replace(target)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    complain(f"saved {counted(len(copy.found), 'object')} to {path}")
