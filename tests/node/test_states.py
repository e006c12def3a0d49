from mpcnode.node.tasks.states import TRANSITIONS, Event, State

ENDS = {State.DONE, State.FAILED, State.CANCELLED}


def reachable(state):
    return {state}.union(*map(reachable, set(TRANSITIONS[state].values())))  # a circle would overflow


def test_every_state_is_reached_and_can_be_left_for_an_end():
    assert reachable(State.PREPARING) == set(State)
    assert {state for state in State if not TRANSITIONS[state]} == ENDS
    assert all(TRANSITIONS[state][Event.FAILED] is State.FAILED for state in set(State) - ENDS)


def test_a_lost_peer_does_not_stop_a_job_that_has_hung_up():
    assert Event.PEER_LOST in TRANSITIONS[State.RUNNING]
    assert Event.PEER_LOST not in TRANSITIONS[TRANSITIONS[State.RUNNING][Event.HUNG_UP]]
