from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunRequest(_message.Message):
    __slots__ = ("submission", "chunk", "is_complete")
    SUBMISSION_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    IS_COMPLETE_FIELD_NUMBER: _ClassVar[int]
    submission: Submission
    chunk: FileChunk
    is_complete: bool
    def __init__(self, submission: _Optional[_Union[Submission, _Mapping]] = ..., chunk: _Optional[_Union[FileChunk, _Mapping]] = ..., is_complete: _Optional[bool] = ...) -> None: ...

class Submission(_message.Message):
    __slots__ = ("job", "options_json", "input_name", "peer", "name", "peer_dataset", "wait_seconds", "executor", "lanes", "parties", "has_no_table", "detach")
    JOB_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_JSON_FIELD_NUMBER: _ClassVar[int]
    INPUT_NAME_FIELD_NUMBER: _ClassVar[int]
    PEER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PEER_DATASET_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    PARTIES_FIELD_NUMBER: _ClassVar[int]
    HAS_NO_TABLE_FIELD_NUMBER: _ClassVar[int]
    DETACH_FIELD_NUMBER: _ClassVar[int]
    job: str
    options_json: str
    input_name: str
    peer: str
    name: str
    peer_dataset: str
    wait_seconds: float
    executor: str
    lanes: int
    parties: _containers.RepeatedScalarFieldContainer[str]
    has_no_table: bool
    detach: bool
    def __init__(self, job: _Optional[str] = ..., options_json: _Optional[str] = ..., input_name: _Optional[str] = ..., peer: _Optional[str] = ..., name: _Optional[str] = ..., peer_dataset: _Optional[str] = ..., wait_seconds: _Optional[float] = ..., executor: _Optional[str] = ..., lanes: _Optional[int] = ..., parties: _Optional[_Iterable[str]] = ..., has_no_table: _Optional[bool] = ..., detach: _Optional[bool] = ...) -> None: ...

class FileChunk(_message.Message):
    __slots__ = ("file", "data")
    FILE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    file: str
    data: bytes
    def __init__(self, file: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class RunEvent(_message.Message):
    __slots__ = ("accepted", "notice", "waiting_for", "stage", "chunk", "report_json", "failure")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    REPORT_JSON_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    accepted: JobRecord
    notice: str
    waiting_for: str
    stage: Stage
    chunk: FileChunk
    report_json: str
    failure: Failure
    def __init__(self, accepted: _Optional[_Union[JobRecord, _Mapping]] = ..., notice: _Optional[str] = ..., waiting_for: _Optional[str] = ..., stage: _Optional[_Union[Stage, _Mapping]] = ..., chunk: _Optional[_Union[FileChunk, _Mapping]] = ..., report_json: _Optional[str] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ("name", "done")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    name: str
    done: float
    def __init__(self, name: _Optional[str] = ..., done: _Optional[float] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("exit_code", "message", "is_cut_upload")
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    IS_CUT_UPLOAD_FIELD_NUMBER: _ClassVar[int]
    exit_code: int
    message: str
    is_cut_upload: bool
    def __init__(self, exit_code: _Optional[int] = ..., message: _Optional[str] = ..., is_cut_upload: _Optional[bool] = ...) -> None: ...

class JobQuery(_message.Message):
    __slots__ = ("key", "limit", "wait_seconds")
    KEY_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    key: str
    limit: int
    wait_seconds: float
    def __init__(self, key: _Optional[str] = ..., limit: _Optional[int] = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class JobRecord(_message.Message):
    __slots__ = ("id", "run_id", "job", "name", "peer", "kind", "submitted_by", "state", "stage", "submitted_at", "ended_at", "exit_code", "error", "seconds", "bytes_sent", "bytes_received")
    ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PEER_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_BY_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
    BYTES_RECEIVED_FIELD_NUMBER: _ClassVar[int]
    id: str
    run_id: str
    job: str
    name: str
    peer: str
    kind: str
    submitted_by: str
    state: str
    stage: str
    submitted_at: str
    ended_at: str
    exit_code: int
    error: str
    seconds: float
    bytes_sent: int
    bytes_received: int
    def __init__(self, id: _Optional[str] = ..., run_id: _Optional[str] = ..., job: _Optional[str] = ..., name: _Optional[str] = ..., peer: _Optional[str] = ..., kind: _Optional[str] = ..., submitted_by: _Optional[str] = ..., state: _Optional[str] = ..., stage: _Optional[str] = ..., submitted_at: _Optional[str] = ..., ended_at: _Optional[str] = ..., exit_code: _Optional[int] = ..., error: _Optional[str] = ..., seconds: _Optional[float] = ..., bytes_sent: _Optional[int] = ..., bytes_received: _Optional[int] = ...) -> None: ...

class JobList(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[JobRecord]
    def __init__(self, jobs: _Optional[_Iterable[_Union[JobRecord, _Mapping]]] = ...) -> None: ...

class StatusQuery(_message.Message):
    __slots__ = ("check_peers",)
    CHECK_PEERS_FIELD_NUMBER: _ClassVar[int]
    check_peers: bool
    def __init__(self, check_peers: _Optional[bool] = ...) -> None: ...

class NodeStatus(_message.Message):
    __slots__ = ("name", "version", "fingerprint", "expires_at", "listen", "state", "active_jobs", "max_jobs", "peers", "offers", "warnings")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    LISTEN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_JOBS_FIELD_NUMBER: _ClassVar[int]
    MAX_JOBS_FIELD_NUMBER: _ClassVar[int]
    PEERS_FIELD_NUMBER: _ClassVar[int]
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    fingerprint: str
    expires_at: str
    listen: str
    state: str
    active_jobs: int
    max_jobs: int
    peers: _containers.RepeatedCompositeFieldContainer[Peer]
    offers: _containers.RepeatedScalarFieldContainer[str]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., fingerprint: _Optional[str] = ..., expires_at: _Optional[str] = ..., listen: _Optional[str] = ..., state: _Optional[str] = ..., active_jobs: _Optional[int] = ..., max_jobs: _Optional[int] = ..., peers: _Optional[_Iterable[_Union[Peer, _Mapping]]] = ..., offers: _Optional[_Iterable[str]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class Peer(_message.Message):
    __slots__ = ("name", "fingerprint", "expires_at", "address", "connected", "version", "problem", "checks", "waiting")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    CONNECTED_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    name: str
    fingerprint: str
    expires_at: str
    address: str
    connected: bool
    version: str
    problem: str
    checks: _containers.RepeatedCompositeFieldContainer[Check]
    waiting: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., fingerprint: _Optional[str] = ..., expires_at: _Optional[str] = ..., address: _Optional[str] = ..., connected: _Optional[bool] = ..., version: _Optional[str] = ..., problem: _Optional[str] = ..., checks: _Optional[_Iterable[_Union[Check, _Mapping]]] = ..., waiting: _Optional[_Iterable[str]] = ...) -> None: ...

class Check(_message.Message):
    __slots__ = ("step", "ok", "detail")
    STEP_FIELD_NUMBER: _ClassVar[int]
    OK_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    step: str
    ok: bool
    detail: str
    def __init__(self, step: _Optional[str] = ..., ok: _Optional[bool] = ..., detail: _Optional[str] = ...) -> None: ...
