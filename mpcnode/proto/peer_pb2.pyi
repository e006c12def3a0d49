from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Signal(_message.Message):
    __slots__ = ("ticket", "hello", "ask", "accept", "ready", "end", "kept")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    ASK_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    ticket: str
    hello: Hello
    ask: Ask
    accept: Accept
    ready: Ready
    end: End
    kept: Kept
    def __init__(self, ticket: _Optional[str] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., ask: _Optional[_Union[Ask, _Mapping]] = ..., accept: _Optional[_Union[Accept, _Mapping]] = ..., ready: _Optional[_Union[Ready, _Mapping]] = ..., end: _Optional[_Union[End, _Mapping]] = ..., kept: _Optional[_Union[Kept, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol", "version")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    version: str
    def __init__(self, protocol: _Optional[int] = ..., version: _Optional[str] = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("name", "dataset", "job", "options_json", "source_run", "rows", "noise_fingerprint")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_JSON_FIELD_NUMBER: _ClassVar[int]
    SOURCE_RUN_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    NOISE_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    name: str
    dataset: str
    job: str
    options_json: str
    source_run: str
    rows: int
    noise_fingerprint: str
    def __init__(self, name: _Optional[str] = ..., dataset: _Optional[str] = ..., job: _Optional[str] = ..., options_json: _Optional[str] = ..., source_run: _Optional[str] = ..., rows: _Optional[int] = ..., noise_fingerprint: _Optional[str] = ...) -> None: ...

class Accept(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Ready(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Kept(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class End(_message.Message):
    __slots__ = ("refusal",)
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    refusal: str
    def __init__(self, refusal: _Optional[str] = ...) -> None: ...
