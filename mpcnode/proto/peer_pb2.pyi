from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Signal(_message.Message):
    __slots__ = ("ticket", "hello", "ask", "accept", "ready", "end", "kept", "holding", "receipt", "pulse", "bye", "booked")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    ASK_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    HOLDING_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    PULSE_FIELD_NUMBER: _ClassVar[int]
    BYE_FIELD_NUMBER: _ClassVar[int]
    BOOKED_FIELD_NUMBER: _ClassVar[int]
    ticket: str
    hello: Hello
    ask: Ask
    accept: Accept
    ready: Ready
    end: End
    kept: Kept
    holding: Holding
    receipt: Receipt
    pulse: Pulse
    bye: Bye
    booked: Booked
    def __init__(self, ticket: _Optional[str] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., ask: _Optional[_Union[Ask, _Mapping]] = ..., accept: _Optional[_Union[Accept, _Mapping]] = ..., ready: _Optional[_Union[Ready, _Mapping]] = ..., end: _Optional[_Union[End, _Mapping]] = ..., kept: _Optional[_Union[Kept, _Mapping]] = ..., holding: _Optional[_Union[Holding, _Mapping]] = ..., receipt: _Optional[_Union[Receipt, _Mapping]] = ..., pulse: _Optional[_Union[Pulse, _Mapping]] = ..., bye: _Optional[_Union[Bye, _Mapping]] = ..., booked: _Optional[_Union[Booked, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol", "version", "instance", "resumes", "signals_received", "receipts")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    RESUMES_FIELD_NUMBER: _ClassVar[int]
    SIGNALS_RECEIVED_FIELD_NUMBER: _ClassVar[int]
    RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    version: str
    instance: str
    resumes: bool
    signals_received: int
    receipts: _containers.RepeatedCompositeFieldContainer[Signal]
    def __init__(self, protocol: _Optional[int] = ..., version: _Optional[str] = ..., instance: _Optional[str] = ..., resumes: _Optional[bool] = ..., signals_received: _Optional[int] = ..., receipts: _Optional[_Iterable[_Union[Signal, _Mapping]]] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("lane", "read", "closed_after")
    LANE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    CLOSED_AFTER_FIELD_NUMBER: _ClassVar[int]
    lane: int
    read: int
    closed_after: int
    def __init__(self, lane: _Optional[int] = ..., read: _Optional[int] = ..., closed_after: _Optional[int] = ...) -> None: ...

class Pulse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Bye(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("name", "dataset", "job", "options_json", "source_run", "rows", "noise_fingerprint", "lineup")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_JSON_FIELD_NUMBER: _ClassVar[int]
    SOURCE_RUN_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    NOISE_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    LINEUP_FIELD_NUMBER: _ClassVar[int]
    name: str
    dataset: str
    job: str
    options_json: str
    source_run: str
    rows: int
    noise_fingerprint: str
    lineup: Lineup
    def __init__(self, name: _Optional[str] = ..., dataset: _Optional[str] = ..., job: _Optional[str] = ..., options_json: _Optional[str] = ..., source_run: _Optional[str] = ..., rows: _Optional[int] = ..., noise_fingerprint: _Optional[str] = ..., lineup: _Optional[_Union[Lineup, _Mapping]] = ...) -> None: ...

class Lineup(_message.Message):
    __slots__ = ("contributors", "has_no_table")
    CONTRIBUTORS_FIELD_NUMBER: _ClassVar[int]
    HAS_NO_TABLE_FIELD_NUMBER: _ClassVar[int]
    contributors: _containers.RepeatedScalarFieldContainer[str]
    has_no_table: bool
    def __init__(self, contributors: _Optional[_Iterable[str]] = ..., has_no_table: _Optional[bool] = ...) -> None: ...

class Holding(_message.Message):
    __slots__ = ("contributors", "refusals")
    class RefusalsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CONTRIBUTORS_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    contributors: _containers.RepeatedScalarFieldContainer[str]
    refusals: _containers.ScalarMap[str, str]
    def __init__(self, contributors: _Optional[_Iterable[str]] = ..., refusals: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Accept(_message.Message):
    __slots__ = ("lineup",)
    LINEUP_FIELD_NUMBER: _ClassVar[int]
    lineup: Lineup
    def __init__(self, lineup: _Optional[_Union[Lineup, _Mapping]] = ...) -> None: ...

class Ready(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Booked(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Kept(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class End(_message.Message):
    __slots__ = ("refusal", "is_absence")
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    IS_ABSENCE_FIELD_NUMBER: _ClassVar[int]
    refusal: str
    is_absence: bool
    def __init__(self, refusal: _Optional[str] = ..., is_absence: _Optional[bool] = ...) -> None: ...
