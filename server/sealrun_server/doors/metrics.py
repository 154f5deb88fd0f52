"""/metrics, for Prometheus. It exists only where the setting metrics_token is given."""

import asyncio
import hmac
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from prometheus_client import Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sealrun_server.doors.http import bearer_token, error_response
from sealrun_server.operations.metrics import Figures, measure
from sealrun_server.operations.service import Service
from sealrun_server.store.transaction import now_ms
from sealrun_shared.errors import NotFound, SealrunError, Unauthenticated

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._database = service.database
        self._token = service.home.settings.metrics_token
        self._started_at = now_ms()
        self._figures: Figures | None = None
        self._measuring = asyncio.Lock()
        self._durations = Histogram(
            "sealrun_call_duration_seconds",
            "Time to answer a call",
            ["door"],
            buckets=_BUCKETS,
            registry=None,
        )
        self._doors = {door: self._durations.labels(door) for door in ("mcp", "api")}

    def timing(self, door: str, scope: Scope) -> AbstractContextManager[object]:
        """Calls are POSTs. A GET may be a stream, a page or a health check."""
        return self._doors[door].time() if self._token and scope["method"] == "POST" else nullcontext()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(bearer_token(Headers(scope=scope)))
        except SealrunError as error:
            response = error_response(error)
        await response(scope, receive, send)

    async def _answer(self, token: str) -> Response:
        if not self._token:
            raise NotFound("Metrics are off. Give the setting metrics_token to turn them on.")
        if not hmac.compare_digest(token.encode(), self._token.encode()):
            raise Unauthenticated("Send the setting metrics_token as a bearer token.")
        async with self._measuring:
            reading = partial(measure, started_at=self._started_at, earlier=self._figures)
            self._figures = await self._database.read(reading)
        return Response(generate_latest(self), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator[Metric]:
        figures = self._figures
        assert figures is not None
        yield GaugeMetricFamily("sealrun_devices_online", "Devices with a link", figures.devices_online)
        yield CounterMetricFamily("sealrun_audit_entries", "Entries in the audit log", figures.audit_entries)
        yield GaugeMetricFamily(
            "sealrun_keys_need_recovery", "1 if a restore lost a change of keys", figures.keys_need_recovery
        )
        yield GaugeMetricFamily("sealrun_held", "1 from a restore until `sealrun resume`", figures.held)
        trust = GaugeMetricFamily(
            "sealrun_devices_trust", "Devices by their trust document", labels=["state"]
        )
        unfinished = GaugeMetricFamily("sealrun_executions", "Unfinished executions", labels=["status"])
        results = CounterMetricFamily("sealrun_results", "Executions that ended", labels=["status"])
        for family, counts in (
            (trust, figures.devices_by_trust),
            (unfinished, figures.unfinished),
            (results, figures.results),
        ):
            for status, count in counts.items():
                family.add_metric([status], count)
            yield family
        yield from self._durations.collect()
