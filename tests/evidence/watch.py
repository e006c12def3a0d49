"""Watches a job from the inside: its messages, the secrets that it derives, and its one-time values."""

import sys
import threading
import traceback
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from unittest.mock import patch

import numpy as np

from mpcnode.compute.party import Party
from mpcnode.crypto import crhash, ggm, halfgates
from mpcnode.crypto.aes import Prg
from mpcnode.net.channel import Channel
from mpcnode.ot import transfers
from mpcnode.ot.silent import CotStream
from mpcnode.ot.transfers import Transfers
from mpcnode.ot.vole import _VoleStream
from mpcnode.protocols import oprf
from mpcnode.shared import ids
from tests.evidence.jobs.fuzzy import ENCODERS

WIRING = ("channel.", "products.send_packed", "products.receive_packed")
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Seen:
    messages: list = field(default_factory=list)  # (the function that sent it, its payload)
    openings: set = field(default_factory=set)  # (function, line, key)
    seeders: set = field(default_factory=set)  # the functions that gave a random stream its seed
    id_hashes: list = field(default_factory=list)
    encodings: dict = field(default_factory=lambda: defaultdict(list))  # kind -> arrays derived from records
    spent: dict = field(default_factory=lambda: defaultdict(list))  # (party, kind) -> arrays of digests

    def reused(self):
        """The kinds of one-time value of which a party used one twice, in any lanes."""
        ordered = ((kind, np.sort(np.concatenate(parts))) for (_, kind), parts in self.spent.items())
        return {kind for kind, digests in ordered if (digests[1:] == digests[:-1]).any()}

    def kinds(self):
        return {kind for _, kind in self.spent}


def callers(*plumbing):
    """The product's functions on this thread's stack, innermost first, as ("module.function", line).

    Those whose names start with any of `plumbing` are left out.
    """
    for frame, line in traceback.walk_stack(sys._getframe()):
        module, function = frame.f_globals["__name__"], frame.f_code.co_name
        name = f"{module.rpartition('.')[2]}.{function}"
        if module.startswith("mpcnode.") and function.isidentifier() and not name.startswith(plumbing):
            yield name, line


def speaker():
    """The function that is sending or receiving."""
    return next(callers(*WIRING))[0]


@contextmanager
def watching():
    """Every coin toss comes out the same, so that only secret randomness can make two runs differ."""
    seen, thread = Seen(), threading.local()

    def spend(kind, blocks):
        # A digest has 64 bits, so ten million of them collide by chance in one run of 300,000.
        if hasattr(thread, "party"):
            seen.spent[thread.party, kind].append(blocks[:, 0] * _ODD + blocks[:, 1])

    with ExitStack() as stack:

        def around(owner, name):
            real = getattr(owner, name)
            return lambda spy: stack.enter_context(patch.object(owner, name, lambda *a: spy(real, *a)))

        @around(Transfers, "__init__")
        def start_of_a_party_or_lane(real, self, channel, index, *seed):
            thread.party = index
            real(self, channel, index, *seed)

        @around(transfers, "toss")
        def coin(real, channel):
            real(channel)
            return Prg(b"the same outcome")

        @around(Channel, "_send_frame")
        def message(real, self, payload):
            seen.messages.append((speaker(), bytes(payload)))
            real(self, payload)

        @around(Party, "record_opening")
        def opening(real, self, key, to):
            seen.openings.add((*next(callers("opening.")), key))
            real(self, key, to)

        @around(ids, "hash_ids")
        def id_hashes(real, *arguments):
            seen.id_hashes.append(real(*arguments))
            return seen.id_hashes[-1].copy()

        for owner, name, kind, arrays_of in ENCODERS:

            @around(owner, name)
            def encoding(real, *arguments, kind=kind, arrays_of=arrays_of):
                result = real(*arguments)
                seen.encodings[kind] += [array.copy() for array in arrays_of(result)]
                return result

        @around(CotStream, "stream")
        def cots(real, self, count, consume):
            real(self, count, lambda blocks, start: (spend("COT", blocks), consume(blocks, start)))

        @around(CotStream, "_start_round")
        def base_cots(real, self, base):
            # A lane's first base was handed out by its parent's stream. Later ones never are.
            spend("COT" if self._round else "base COT", base)
            real(self, base)

        @around(_VoleStream, "take")
        def voles(real, *arguments):
            rows = real(*arguments)
            spend("VOLE", rows)
            return rows

        @around(_VoleStream, "_start_round")
        def base_voles(real, self):
            real(self)
            spend("VOLE", np.concatenate([self._secret, *self._noise]))

        @around(Prg, "__init__")
        def stream_of_masks(real, self, *seed):
            real(self, *seed)
            if seed and hasattr(thread, "party"):
                seen.seeders.update(name for name, _ in islice(callers(), 1))
            if not (seed and seed[0].startswith(b"mpcnode")):  # the fixed, public encodings of records
                spend("PRG stream", self.blocks(1))

        for module in (crhash, ggm, halfgates):

            @around(module, "fresh_keys")
            def hash_keys(real, *arguments):
                keys = real(*arguments)
                spend("hash key", keys)
                return keys

        @around(oprf, "_hash_points")
        def output_keys(real, points, tweaks, key, *rest):
            spend("hash key", tweaks ^ key)
            real(points, tweaks, key, *rest)

        yield seen
