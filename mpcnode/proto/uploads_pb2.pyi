from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TablesQuery(_message.Message):
    __slots__ = ("name", "parties", "wait_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTIES_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    parties: _containers.RepeatedScalarFieldContainer[str]
    wait_seconds: float
    def __init__(self, name: _Optional[str] = ..., parties: _Optional[_Iterable[str]] = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class Tables(_message.Message):
    __slots__ = ("is_known", "nodes")
    IS_KNOWN_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    is_known: bool
    nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, is_known: _Optional[bool] = ..., nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class UploadPiece(_message.Message):
    __slots__ = ("manifest", "data")
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    manifest: Manifest
    data: bytes
    def __init__(self, manifest: _Optional[_Union[Manifest, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Manifest(_message.Message):
    __slots__ = ("terms_json", "sizes")
    TERMS_JSON_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    terms_json: str
    sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, terms_json: _Optional[str] = ..., sizes: _Optional[_Iterable[int]] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("replaced",)
    REPLACED_FIELD_NUMBER: _ClassVar[int]
    replaced: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, replaced: _Optional[_Iterable[str]] = ...) -> None: ...

class UploadQuery(_message.Message):
    __slots__ = ("id", "wait_seconds")
    ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    id: str
    wait_seconds: float
    def __init__(self, id: _Optional[str] = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class Standing(_message.Message):
    __slots__ = ("stage", "failure", "exit_code", "awaited")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    AWAITED_FIELD_NUMBER: _ClassVar[int]
    stage: str
    failure: str
    exit_code: int
    awaited: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, stage: _Optional[str] = ..., failure: _Optional[str] = ..., exit_code: _Optional[int] = ..., awaited: _Optional[_Iterable[str]] = ...) -> None: ...

class ResultsPiece(_message.Message):
    __slots__ = ("node", "data")
    NODE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    node: str
    data: bytes
    def __init__(self, node: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...
