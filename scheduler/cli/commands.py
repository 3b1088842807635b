"""What the commands that decide offline do, once their arguments are parsed. Each returns its exit status."""

import gc
import sys

import yaml
from msgspec import json

from scheduler.cache.cluster import Cluster
from scheduler.cli import render
from scheduler.cli.text import complain, show
from scheduler.config import load
from scheduler.config.schema import Configuration
from scheduler.core.policy import Policy
from scheduler.model.errors import InputError
from scheduler.model.objects import Pod
from scheduler.offline import files
from scheduler.offline.explain import Explanation, explain, find_pods
from scheduler.offline.manifests import Snapshot, read_manifests
from scheduler.offline.simulate import simulate
from scheduler.registry import BUILT_IN


def read_configuration(path: str) -> Configuration:
    return load.parse_configuration(files.read(path, load.MAX_BYTES), files.display_name(path), BUILT_IN)


def check_configuration(path: str) -> None:
    config = _configuration(path)
    names = ", ".join(profile.scheduler_name for profile in config.profiles)
    show([f"{files.display_name(path)} is valid, and serves schedulerName {names}."])


def print_configuration(path: str | None) -> None:
    yaml.safe_dump(load.spelled_out(_configuration(path), BUILT_IN), sys.stdout, sort_keys=False)


def explain_files(names: list[str], paths: list[str], namespace: str, config_path: str | None, as_json: bool) -> int:
    cluster = Cluster()
    policy = load.build_policy(_deciding_configuration(config_path), BUILT_IN, cluster)
    snapshot = _read(paths, namespace)
    snapshot.load_into(cluster)
    pods, missing = find_pods(snapshot, names, namespace)
    _note_unserved(pods, policy)
    results = [explain(pod, policy.profile_or_first(pod.spec.scheduler_name)) for pod in pods]
    _show_explanations(results, missing, as_json)
    return 2 if snapshot.problems or missing else 0


def explain_live(
    names: list[str], flags: tuple[str | None, str | None, str | None], config_path: str | None, as_json: bool
) -> int:
    from scheduler.kube.credentials import Target
    from scheduler.offline.cluster_copy import copy_cluster
    from scheduler.offline.deployed import choose_judge

    given = _deciding_configuration(config_path) if config_path else None
    gc.disable()
    copy, cluster = copy_cluster(Target(*flags)), Cluster()
    copy.snapshot.load_into(cluster)
    results, notes = [], dict.fromkeys(copy.snapshot.notes)
    pods, missing = find_pods(copy.snapshot, names, copy.namespace)
    for pod in pods:
        judge = choose_judge(pod, copy.deployed, given, BUILT_IN, cluster)
        notes[f"using profile {judge.profile.name} of {judge.source}"] = None
        results.append(explain(pod, judge.profile))
        results[-1].causes[:0] = [] if pod.node_name else judge.causes
    for note in notes:
        complain(note)
    _show_explanations(results, missing, as_json)
    return 2 if missing else 0


def simulate_files(paths: list[str], namespace: str, config_path: str | None, as_json: bool, check: bool) -> int:
    cluster = Cluster()
    policy = load.build_policy(_deciding_configuration(config_path), BUILT_IN, cluster)
    snapshot = _read(paths, namespace)
    _note_unserved([pod for pod in snapshot.pods if not pod.node_name], policy)
    outcomes = simulate(snapshot, policy, cluster)
    if check and snapshot.skipped and not outcomes:
        raise InputError("--check found no pending Pod to place; Deployments and Jobs are not expanded into pods")
    if as_json:
        _show_json(render.simulation_data(outcomes))
    else:
        show(render.simulation_text(outcomes))
    return 2 if snapshot.problems else int(check and any(outcome.node is None for outcome in outcomes))


def _deciding_configuration(path: str | None) -> Configuration:
    config = _configuration(path)
    if config.extenders:
        complain("extenders are not called here, and may refuse nodes that this shows as fitting")
    return config


def _configuration(path: str | None) -> Configuration:
    config = read_configuration(path) if path else load.default_configuration()
    for note in load.notes(config):
        complain(note)
    return config


def _read(paths: list[str], namespace: str) -> Snapshot:
    gc.disable()  # the process is short-lived, and collections would take a third of the time on a large dump
    snapshot = read_manifests(paths, namespace)
    for line in (*snapshot.problems, *snapshot.notes):
        complain(line)
    return snapshot


def _note_unserved(pods: list[Pod], policy: Policy) -> None:
    names = {pod.spec.scheduler_name for pod in pods} - {*policy.profiles, "default-scheduler", ""}
    if names:
        complain(
            f"no profile serves schedulerName {', '.join(sorted(names))}; judging by {next(iter(policy.profiles))}"
        )


def _show_explanations(results: list[Explanation], missing: list[str], as_json: bool) -> None:
    for line in missing:
        complain(line)
    for index, result in enumerate(results):
        if as_json:
            for cause in result.causes:
                complain(f"{result.pod.key}: {cause}")
        else:
            show([*([""] if index else []), *render.explanation_text(result)])
    if as_json:
        _show_json([render.explanation_data(result) for result in results])


def _show_json(data: object) -> None:
    sys.stdout.buffer.write(json.format(json.encode(data)) + b"\n")
