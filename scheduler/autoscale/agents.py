"""The autoscaler-agent's protocol. A refusal is a 200 with a permit that is smaller than the request."""

import asyncio
from contextlib import nullcontext, suppress

import structlog
from aiohttp import web

from scheduler.autoscale import grants
from scheduler.autoscale.accounts import Account
from scheduler.autoscale.host import Host
from scheduler.autoscale.ledger import Key, Ledger
from scheduler.autoscale.metrics import Metrics
from scheduler.autoscale.recorder import Recorder
from scheduler.autoscale.sizes import Size, to_json
from scheduler.kube.writer import NotLeaderError
from scheduler.model.calls import ApiError
from scheduler.model.errors import FieldError

log = structlog.get_logger()

_MAX_BODY_BYTES = 1024
_READ_SECONDS = 10
_PATIENCE_SECONDS = 1  # for a watch to resume


class _RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Agents:
    def __init__(self, host: Host, ledger: Ledger, recorder: Recorder, metrics: Metrics) -> None:
        self._host = host
        self._ledger = ledger
        self._recorder = recorder
        self._metrics = metrics

    async def handle(self, http: web.BaseRequest) -> web.Response:
        given, status = None, 200
        try:
            given = grants.decode_request(await _body(http))
            text = f'{{"permit":{to_json(await self._permit(grants.parse_request(given)))}}}'
        except FieldError as error:
            status, text = 400, f"bad request: {error}"
        except _RefusedError as error:
            status, text = error.status, str(error)
        except Exception:
            log.exception("agent_request_failed")
            status, text = 500, "internal error"
        self._metrics.requests[str(status),] += 1
        if given:
            account = self._ledger.by_name.get((given.pod.namespace, given.pod.name))
            node, has_metrics = account.pod.node_name if account else "", "false" if given.metrics is None else "true"
            self._metrics.results[str(status), node, has_metrics] += 1
        kind = "application/json" if status == 200 else "text/plain"
        return web.Response(status=status, body=text.encode(errors="replace"), content_type=kind)

    async def _permit(self, request: grants.Request) -> Size:
        if not self._host.in_charge():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._host.synced(), _PATIENCE_SECONDS)
        vm = self._account(request.pod)[1]
        async with self._recorder.turn(vm):
            account, current_vm = self._account(request.pod)
            if current_vm != vm:
                raise _RefusedError(404, "the pod was replaced")
            permit, changes = grants.decide(self._ledger, account, request)
            self._host.changed(changes)
            if annotations := grants.to_record(account, request, permit):
                try:
                    await self._recorder.write(vm, annotations)
                except (ApiError, NotLeaderError) as error:
                    log.warning("grant_not_recorded", pod=account.pod.key, error=str(error))
                    raise _RefusedError(
                        500, f"failed to record the permit on VirtualMachine {vm[1]}: {error}"
                    ) from None
                log.debug("grant_recorded", pod=account.pod.key, permit=to_json(permit))
                # Another leader may have listed the VMs before this write, or the VM have stopped scaling.
                if not (self._host.in_charge() and account.grant):
                    raise _RefusedError(503, "the ledger changed while the permit was recorded")
            self._host.changed(grants.settle(self._ledger, account, permit))
        if annotations:
            self._recorder.check(vm)
        return permit

    def _account(self, pod: Key) -> tuple[Account, Key]:
        if not self._host.in_charge():
            raise _RefusedError(503, "this replica does not lead, or its view of the cluster is not current")
        account = self._ledger.by_name.get(pod)
        if account is None or account.pod.uid in self._host.unbound or self._ledger.ignores(account.pod):
            raise _RefusedError(404, "pod not found, or it has no node")
        if account.runner is None:
            raise _RefusedError(400, "pod is not associated with a VM")
        if account.runner.spec is None:
            raise _RefusedError(500, f"pod {account.pod.key}: {account.runner.faults[0]}")
        return account, account.runner.vm


async def _body(http: web.BaseRequest) -> bytes:
    if http.method != "POST":
        raise _RefusedError(400, "must be POST")
    body = b""
    try:
        # A timer costs more than the rest of an unchanged request, whose body has nearly always arrived.
        async with nullcontext() if http.content.is_eof() else asyncio.timeout(_READ_SECONDS):
            while len(body) <= _MAX_BODY_BYTES and (part := await http.content.read(_MAX_BODY_BYTES + 1)):
                body += part
    except (TimeoutError, OSError, web.RequestPayloadError):
        raise _RefusedError(400, "the body did not arrive") from None
    if body[_MAX_BODY_BYTES:].strip():
        raise _RefusedError(400, f"the body is larger than {_MAX_BODY_BYTES} bytes")
    return body
