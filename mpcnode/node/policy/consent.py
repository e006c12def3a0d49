"""Rules for a job's options. The node enforces them. A client checks them early, so this imports little."""

from collections.abc import Sequence

from mpcnode.errors import InputError
from mpcnode.jobs.options import JobOptions, Leaky, Own, PartyName, flag


def check_explicit(options: JobOptions) -> None:
    for name, own in options.marked(Own).items():
        if own.explicit and (name not in options.model_fields_set or getattr(options, name) is None):
            raise InputError(
                f"Against a real peer, {flag(name)} must be given, so that no column takes part by "
                f"accident. List the columns, or give {flag(name)} all."
            )


def check_allowed(options: JobOptions, allowed: Sequence[str]) -> None:
    for name, leaky in options.marked(Leaky).items():
        if getattr(options, name) == leaky.value and leaky.value not in allowed:
            raise InputError(
                f"This node does not allow {flag(name)} {leaky.value}, which shows the peer more. "
                f'Its owner can set allow = ["{leaky.value}"] in node.toml.'
            )


def check_parties(options: JobOptions, parties: Sequence[str]) -> None:
    for name in options.marked(PartyName):
        if (party := getattr(options, name)) not in (None, *parties):
            raise InputError(f"{flag(name)} must be {' or '.join(parties)}, not {party!r}.")
