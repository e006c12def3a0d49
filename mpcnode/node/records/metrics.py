"""Prometheus metrics. They hold only what both parties know, and no name of a job or a column."""

from collections.abc import Callable, Iterable
from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import GaugeMetricFamily

from mpcnode.errors import MpcError
from mpcnode.node.home.config import split_address
from mpcnode.proto.control_pb2 import JobRecord, NodeStatus

_BUCKETS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


class Metrics:
    def __init__(self, status: Callable[[], NodeStatus]) -> None:
        self._status = status
        self._registry = registry = CollectorRegistry()
        self._jobs = Counter("mpcnode_jobs", "Jobs that ended.", ["job", "state"], registry=registry)
        self._bytes = Counter("mpcnode_bytes", "Payload of finished jobs.", ["direction"], registry=registry)
        self._seconds = Histogram(
            "mpcnode_job_seconds", "Time of finished jobs.", ["job"], registry=registry, buckets=_BUCKETS
        )
        self.refusals = Counter("mpcnode_refusals", "Requests refused by policy.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, record: JobRecord) -> None:
        self._jobs.labels(record.job, record.state).inc()
        if record.state == "done":
            self._seconds.labels(record.job).observe(record.seconds)
            self._bytes.labels("sent").inc(record.bytes_sent)
            self._bytes.labels("received").inc(record.bytes_received)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        status = self._status()
        active = GaugeMetricFamily("mpcnode_active_jobs", "Jobs that have not ended.", status.active_jobs)
        connected = GaugeMetricFamily("mpcnode_peer_connected", "1 if a session is open.", labels=["peer"])
        expiry = GaugeMetricFamily("mpcnode_certificate_expiry_seconds", "As Unix time.", labels=["party"])
        expiry.add_metric([status.name], datetime.fromisoformat(status.expires_at).timestamp())
        for peer in status.peers:
            connected.add_metric([peer.name], peer.connected)
            expiry.add_metric([peer.name], datetime.fromisoformat(peer.expires_at).timestamp())
        return active, connected, expiry

    def serve(self, address: str) -> int:
        host, port = split_address(address)
        try:
            return start_http_server(port, host.strip("[]"), self._registry)[0].server_port
        except OSError as error:
            raise MpcError(
                f"Cannot serve metrics on {address}: {error.strerror}. Change `metrics`."
            ) from None
