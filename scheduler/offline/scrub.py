"""Takes out of a copy what scheduling never reads, and secrets hide in."""

from typing import Any

from scheduler.model.kinds import VIRTUAL_MACHINE, WEBHOOK
from scheduler.offline.defaults import Manifest

_CONTAINER = ("name", "image", "imagePullPolicy", "resources", "ports", "restartPolicy")
_CONTAINER_STATUS = ("name", "image", "imageID", "ready", "started", "restartCount", "allocatedResources", "resources")
_COPIES_OF_THE_MANIFEST = ("last-applied", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "change-cause")


def scrub(manifest: Manifest) -> Manifest:
    """In place."""
    metadata, spec, status = (manifest.get(key) or {} for key in ("metadata", "spec", "status"))
    metadata.pop("managedFields", None)
    for key, value in list((metadata.get("annotations") or {}).items()):
        if any(word in key for word in _COPIES_OF_THE_MANIFEST) or '"env"' in value or '"containers"' in value:
            del metadata["annotations"][key]
    _keep(spec, ("initContainers", "containers"), _CONTAINER)
    _keep(status, ("initContainerStatuses", "containerStatuses"), _CONTAINER_STATUS)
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


def _keep(section: Manifest, lists: tuple[str, ...], fields: tuple[str, ...]) -> None:
    for name in lists:
        items: list[dict[str, Any]] = section.get(name) or []
        items[:] = [{key: item[key] for key in fields if key in item} for item in items]
