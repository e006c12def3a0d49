"""A task's states, and the one table of what moves it between them."""

from enum import Enum, StrEnum, auto


class State(StrEnum):
    PREPARING = auto()  # receiving and checking the input; the peer has heard nothing
    WAITING = auto()  # for the peer to bring its side
    GATHERING = auto()  # the contributors' uploads, if the job has any
    QUEUED = auto()  # for a place on each node
    RUNNING = auto()
    FINISHING = auto()  # writing results after the last message, so the peer may go
    STOPPING = auto()  # told to stop, though its worker may still be inside a long step
    DONE = auto()
    FAILED = auto()
    CANCELLED = auto()


class Event(Enum):
    INPUT_CHECKED = auto()
    PEER_MET = auto()
    UPLOADS_ARRIVED = auto()
    PLACES_TAKEN = auto()
    HUNG_UP = auto()
    RESULTS_WRITTEN = auto()
    PEER_LOST = auto()
    TOLD_TO_STOP = auto()
    FAILED = auto()
    CANCELLED = auto()


_ENDINGS = {Event.FAILED: State.FAILED, Event.CANCELLED: State.CANCELLED}
_ALONE = _ENDINGS | {Event.TOLD_TO_STOP: State.STOPPING}
_WITH_PEER = _ALONE | {Event.PEER_LOST: State.STOPPING}

# Events come from several threads. One that a state does not list has come too late, and changes nothing.
TRANSITIONS: dict[State, dict[Event, State]] = {
    State.PREPARING: _WITH_PEER | {Event.INPUT_CHECKED: State.WAITING},
    State.WAITING: _WITH_PEER | {Event.PEER_MET: State.GATHERING},
    State.GATHERING: _WITH_PEER | {Event.UPLOADS_ARRIVED: State.QUEUED},
    State.QUEUED: _WITH_PEER | {Event.PLACES_TAKEN: State.RUNNING},
    State.RUNNING: _WITH_PEER | {Event.HUNG_UP: State.FINISHING},
    State.FINISHING: _ALONE | {Event.RESULTS_WRITTEN: State.DONE},
    State.STOPPING: _ENDINGS | {Event.RESULTS_WRITTEN: State.DONE},
    State.DONE: {},
    State.FAILED: {},
    State.CANCELLED: {},
}

UNMET = frozenset({State.PREPARING, State.WAITING, State.GATHERING})  # some party has yet to come
UNLISTED = frozenset({State.GATHERING, State.FINISHING, State.STOPPING})  # job records keep the state before
