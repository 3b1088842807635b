"""How to reach an extender or a webhook."""

from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.duration import seconds
from scheduler.model.errors import FieldError
from scheduler.model.objects import Record

WEBHOOK_KIND = "SchedulerPluginWebhookConfiguration"

_PAYLOAD_VERSION = "v1alpha1"
_DEFAULT_TIMEOUT_SECONDS = 5


class TlsConfig(Struct, frozen=True, rename="camel", omit_defaults=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class Endpoint(Struct, frozen=True, rename="camel", omit_defaults=True, cache_hash=True):
    url_prefix: str = ""
    http_timeout: str | float = "5s"
    tls_config: TlsConfig = TlsConfig()

    @property
    def timeout_seconds(self) -> float:
        return seconds(self.http_timeout, "httpTimeout") or _DEFAULT_TIMEOUT_SECONDS

    @property
    def skips_verification(self) -> bool:
        return self.tls_config.insecure

    def check(self) -> None:
        if not _is_plain_url(self.url_prefix):
            raise FieldError("urlPrefix", "must be an http:// or https:// address, with no password in it")
        seconds(self.http_timeout, "httpTimeout")


class WebhookSpec(Endpoint, frozen=True):
    payload_versions: tuple[str, ...] = ()
    filter_path: str = ""
    score_path: str = ""
    select_path: str = ""

    def path(self, stage: str) -> str:
        return {"filter": self.filter_path, "score": self.score_path, "select": self.select_path}[stage]

    def check(self) -> None:
        super().check()
        if _PAYLOAD_VERSION not in self.payload_versions:
            raise FieldError("payloadVersions", f"must include {_PAYLOAD_VERSION}, the only one that exists")
        for stage in ("filter", "score", "select"):
            if "://" in self.path(stage):
                raise FieldError(f"{stage}Path", "must be a path below urlPrefix, and not a whole address")
        if not (self.filter_path or self.score_path or self.select_path):
            raise FieldError("filterPath", "is missing; give at least one of filterPath, scorePath and selectPath")


class WireWebhook(wire.Object):
    spec: WebhookSpec


class WebhookRecord(Record, frozen=True):
    spec: WebhookSpec


def parse_webhook(webhook: WireWebhook) -> WebhookRecord:
    try:
        webhook.spec.check()
    except FieldError as error:
        raise error.under("spec") from None
    # Only our own configuration may name files on our disk.
    spec = replace(webhook.spec, tls_config=replace(webhook.spec.tls_config, cert_file="", key_file="", ca_file=""))
    return WebhookRecord(webhook.metadata.uid, WEBHOOK_KIND, "", webhook.metadata.name, spec)


def _is_plain_url(text: str) -> bool:
    """It goes into messages and metric labels."""
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and not url.password
    except ValueError:
        return False
