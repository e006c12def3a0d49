"""Rules for a job's options. The node enforces them. A client checks them early, so this imports little."""

from collections.abc import Sequence

from mpcnode.errors import InputError
from mpcnode.jobs.agreement import check_takes_more_owners
from mpcnode.jobs.options import JobOptions, Leaky, Own, PartyName, flag
from mpcnode.limits import MAX_PARTIES
from mpcnode.node.home.config import check_name


def check_explicit(options: JobOptions) -> None:
    for name, own in options.marked(Own).items():
        if own.explicit and (name not in options.model_fields_set or getattr(options, name) is None):
            raise InputError(
                f"Against a real peer, {flag(name)} must be given, so that no column takes part by "
                f"accident. List the columns, or give {flag(name)} all."
            )


def check_allowed(options: JobOptions, allowed: Sequence[str]) -> None:
    for name, leaky in options.marked(Leaky).items():
        given = getattr(options, name)
        if leaky.applies_to(given) and leaky.value not in allowed:
            raise InputError(
                f"This node does not allow {flag(name)} {given}, which shows the peer more. "
                f'Its owner can set allow = ["{leaky.value}"] in node.toml.'
            )


def check_roster(job: str, parties: Sequence[str], own_name: str | None, has_table: bool) -> None:
    """The first two of `parties` compute."""
    for name in parties:
        try:
            check_name(name)
        except ValueError as error:
            raise InputError(f"{name!r} cannot name a party: {error}.") from None
    if len({name.casefold() for name in parties}) != len(parties) or not 2 <= len(parties) <= MAX_PARTIES:
        raise InputError(f"A job has 2 to {MAX_PARTIES} parties, each named once. The first two compute.")
    if own_name not in (None, *parties):
        raise InputError(f"--parties must name this party, {own_name}, too.")
    if len(parties) > 2:
        check_takes_more_owners(job)
    if not has_table and (len(parties) == 2 or own_name in parties[2:]):
        raise InputError(
            "Give --input. Only a computing party, one of the first two of three or more --parties, may "
            "bring no table."
        )


def check_parties(options: JobOptions, parties: Sequence[str]) -> None:
    for name in options.marked(PartyName):
        if (party := getattr(options, name)) not in (None, *parties):
            raise InputError(f"{flag(name)} must be {' or '.join(parties)}, not {party!r}.")
