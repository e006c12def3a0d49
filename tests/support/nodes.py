"""Served nodes as real processes on loopback, and a bare client for their control API."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import psutil

from mpcnode.node.home.access import CHUNK_BYTES, dial_control
from mpcnode.node.home.folder import Home
from mpcnode.proto.control_pb2 import FileChunk, JobQuery, RunRequest, StatusQuery, Submission
from mpcnode.proto.control_pb2_grpc import ControlStub

ROOT = Path(__file__).parents[2]
PATIENCE = 60


def until(condition, seconds=PATIENCE):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1  # which end later
    return False


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Running:
    """A submitted job. `wait()` fills in `exit_code`, and `message` or `report` and `files`."""

    def __init__(self, call, acknowledge_to=None):
        self.call, self._stub = call, acknowledge_to
        self.events, self.files = [], {}
        self.exit_code = self.message = self.report = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        try:
            for event in self.call:
                self.events.append(event)
                if event.HasField("chunk"):
                    self.files[event.chunk.file] = self.files.get(event.chunk.file, b"") + event.chunk.data
                elif event.HasField("failure"):
                    self.exit_code, self.message = event.failure.exit_code, event.failure.message
                elif event.report_json:
                    self.exit_code, self.report = 0, json.loads(event.report_json)
                    if self._stub:
                        self._stub.Acknowledge(JobQuery(key=self.events[0].accepted.id))
        except grpc.RpcError as error:
            self.message = error.code().name

    def interrupt(self):
        """As Ctrl-C does."""
        self._stub.Cancel(JobQuery(key=self.reach("accepted").events[0].accepted.id))
        self.call.cancel()

    def reach(self, kind):
        """Wait for an event of this kind."""
        until(lambda: any(event.HasField(kind) for event in self.events) or not self._reader.is_alive())
        assert any(event.HasField(kind) for event in self.events), self.message
        return self

    def worker(self):
        """The process in which `swap` runs."""
        stage = next(event.stage for event in self.reach("stage").events if event.HasField("stage"))
        return psutil.Process(int(stage.name.split()[-1]))

    def wait(self, seconds=PATIENCE):
        self._reader.join(seconds)
        assert not self._reader.is_alive(), "the job did not end in time"
        return self


class ServedNode:
    """`settings` is appended to node.toml. Besides the product's jobs, the node knows `swap`."""

    launcher = "tests.support.swap_job.launcher"

    def __init__(self, folder, name, listen=False, settings="", advertise=None):
        self.name = name
        self.path = folder / name
        self.address = (listen if isinstance(listen, str) else free_address()) if listen else None
        Home.init(self.path, name, self.address, advertise)
        self.log_path = folder / f"{name}.log"
        self.process = self._channel = None
        self.configure(f"warm = false\n{settings}")

    @property
    def home(self):
        return Home(self.path)

    def configure(self, settings):
        with self.home.config_path.open("a") as file:
            file.write(settings + "\n")

    def launch(self, *arguments):
        command = [sys.executable, "-m", self.launcher, self.path, *arguments]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=log, text=True)
        return self

    def ready(self):
        self.greeting = self.process.stdout.readline()
        assert "ready" in self.greeting, self.log()
        self._channel = dial_control(self.path)
        self.control = ControlStub(self._channel)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None
        if self._channel:
            self._channel.close()

    def submit(
        self,
        name="",
        text="1\n2\n",
        *,
        job="swap",
        files=None,
        options=None,
        control=None,
        is_complete=True,
        **submission,
    ):
        """`options` are the job's; other keywords are fields of the Submission."""
        options = ({"features": "all"} if job == "swap" else {}) | (options or {})
        submission = {"input_name": "table.csv"} | submission | ({"name": name} if name else {})
        requests = [
            RunRequest(submission=Submission(job=job, options_json=json.dumps(options), **submission))
        ]
        for file, content in ({"input": text} | (files or {})).items():
            data = content.encode() if isinstance(content, str) else content
            for start in range(0, len(data) or 1, CHUNK_BYTES):
                requests.append(
                    RunRequest(chunk=FileChunk(file=file, data=data[start : start + CHUNK_BYTES]))
                )
        requests += [RunRequest(is_complete=True)] * is_complete
        stub = control or self.control
        return Running(stub.Run(iter(requests)), stub)

    def jobs(self, key=""):
        return list(self.control.ListJobs(JobQuery(key=key)).jobs)

    def peer(self, name, check=False):
        return next(p for p in self.control.Status(StatusQuery(check_peers=check)).peers if p.name == name)

    def log(self):
        return self.log_path.read_text()

    def audit(self):
        return [json.loads(line) for line in (self.path / "audit.log").read_text().splitlines()]

    def processes(self):
        """The node's own, then its workers."""
        node = psutil.Process(self.process.pid)
        return [node, *filter(is_alive, node.children(recursive=True))]

    def is_tidy(self):
        return not any(self.home.work_path.iterdir())


def introduce(first, *others):
    for other in others:
        first.home.trust(other.home.card_path)
        other.home.trust(first.home.card_path)


@contextmanager
def serving(*nodes):
    try:
        for node in nodes:
            if not node.process:
                node.launch()
        yield [node.ready() for node in nodes]
    finally:
        for node in nodes:
            node.kill()


@contextmanager
def served_pair(folder, bank_settings="", shop_settings=""):
    """`bank`, which listens, and `shop`, which only dials out. Give `node.path` as --home."""
    bank, shop = (
        ServedNode(folder, "bank", True, bank_settings),
        ServedNode(folder, "shop", False, shop_settings),
    )
    introduce(bank, shop)
    with serving(bank, shop):
        yield bank, shop


def submit_both(first, second, name, first_options=None, second_options=None):
    return (
        first.submit(name, options=first_options, peer=second.name),
        second.submit(name, options=second_options, peer=first.name),
    )


def exit_codes(*jobs, seconds=PATIENCE):
    return [job.wait(seconds).exit_code for job in jobs]


def assert_works(first, second, name="again"):
    jobs = submit_both(first, second, name)
    assert exit_codes(*jobs) == [0, 0], [job.message for job in jobs]
