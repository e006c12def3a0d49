"""How fast this CPU is at AES, which steers the choice between more hashing and more bytes."""

from numba.core.registry import cpu_target

from mpcnode.crypto.aes_rounds import instruction_set

_SLOWNESS = {"aes-ni": 6, "armv8": 6, "portable": 100}


def aes_slowness() -> int:
    """Roughly, beside a CPU with VAES."""
    return _SLOWNESS.get(instruction_set(*cpu_target.target_context.codegen().magic_tuple()), 1)
