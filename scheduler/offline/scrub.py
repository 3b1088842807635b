"""Takes out of a copy what scheduling never reads, and secrets hide in."""

import re
from typing import Any

from scheduler.model import wire
from scheduler.model.kinds import DEVICE_CLAIM, VIRTUAL_MACHINE, WEBHOOK
from scheduler.offline.defaults import Manifest

_CONTAINER = (*wire.Container.__struct_encode_fields__, "imagePullPolicy")
_CONTAINER_STATUS = (
    *wire.ContainerStatus.__struct_encode_fields__,
    "image",
    "imageID",
    "ready",
    "started",
    "restartCount",
    "state",
)
_DRIVERS_OPTIONS = ("parameters", "mountOptions", "volumeAttributes", "options")
_COPIES_OF_THE_MANIFEST = ("last-applied", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "change-cause")
_TELLING = re.compile(r"""\b(env|containers)["']?\s*:|passw|secret|token|api[-_]?key""", re.IGNORECASE)


def scrub(manifest: Manifest) -> Manifest:
    """In place."""
    metadata, spec, status = (manifest.get(key) or {} for key in ("metadata", "spec", "status"))
    metadata.pop("managedFields", None)
    containers = [*spec.get("containers", ()), *spec.get("initContainers", ())]
    in_the_environment = {
        variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        for container in containers
        for variable in container.get("env", ())
    }
    for key, value in list((metadata.get("annotations") or {}).items()):
        is_a_copy = any(word in key for word in _COPIES_OF_THE_MANIFEST)
        if is_a_copy or _TELLING.search(f"{key}={value}") or f"metadata.annotations['{key}']" in in_the_environment:
            del metadata["annotations"][key]
    for storage in (manifest, spec, *spec.get("volumes", ())):  # a class, a volume, and a pod's volumes
        for section in (storage, storage.get("csi", {}), storage.get("flexVolume", {})):
            for key in _DRIVERS_OPTIONS:
                section.pop(key, None)
    _blank_opaque(manifest if manifest.get("apiVersion") == DEVICE_CLAIM.api_version else None)
    for container in containers:
        if mounts := [each for each in container.pop("volumeMounts", ()) if each.get("bindMountOptions")]:
            container["volumeMounts"] = mounts
            _keep(container, ("volumeMounts",), ("name", "mountPath", "bindMountOptions"))
    _keep(spec, ("initContainers", "containers"), _CONTAINER)
    _keep(status, ("initContainerStatuses", "containerStatuses"), _CONTAINER_STATUS)
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        for state in container.get("state", {}).values():
            state.pop("message", None)  # the container's own last words
    spec.pop("ephemeralContainers", None)
    status.pop("ephemeralContainerStatuses", None)
    if manifest.get("kind") == VIRTUAL_MACHINE.name:
        return {key: manifest[key] for key in ("apiVersion", "kind", "metadata")}
    if manifest.get("kind") == WEBHOOK.name:
        for key in ("certData", "keyData"):
            spec.get("tlsConfig", {}).pop(key, None)
    if template := spec.get("template"):
        scrub(template)
    return manifest


def _blank_opaque(value: Any) -> None:
    """A device driver's parameters, which the API requires to be there."""
    if isinstance(value, dict) and "parameters" in value.get("opaque", ()):
        value["opaque"]["parameters"] = {}
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _blank_opaque(item)


def _keep(section: Manifest, lists: tuple[str, ...], fields: tuple[str, ...]) -> None:
    for name in lists:
        items: list[dict[str, Any]] = section.get(name) or []
        items[:] = [{key: item[key] for key in fields if key in item} for item in items]
