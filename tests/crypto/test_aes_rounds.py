"""Each form of the AES round that this machine can run, against OpenSSL."""

import os
import platform
import subprocess
import sys

import llvmlite.binding as llvm
import pytest

from mpcnode.crypto.aes_rounds import instruction_set

CHECK = """
import numba
import numpy as np
from numba.core.registry import cpu_target
from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.aes_rounds import empty_round_keys, encrypt, expand_keys, instruction_set
from mpcnode.crypto.simd import load, store

@numba.njit
def encrypt_in_place(keys, round_keys, blocks):
    expand_keys(load(keys, 0, 8), round_keys)
    for at in range(0, blocks.size, 16):
        store(blocks, at, encrypt(load(blocks, at, 16), round_keys))

keys, blocks = Prg().blocks(4), Prg().blocks(800)
expected = [Aes(key.tobytes()).encrypt(blocks[lane::4].copy()) for lane, key in enumerate(keys)]
encrypt_in_place(keys, empty_round_keys(), blocks)
assert all((blocks[lane::4] == expected[lane]).all() for lane in range(4))
print(instruction_set(*cpu_target.target_context.codegen().magic_tuple()))
"""
FEATURES = {
    "portable": [],
    "aes-ni": ["aes", "ssse3"],
    "vaes-256": ["aes", "vaes", "avx2"],
    "vaes-512": ["aes", "vaes", "avx512f", "avx512bw"],
}


@pytest.mark.parametrize("form", [*FEATURES, "armv8"])
def test_each_form_is_aes(form):
    is_arm, needed = platform.machine().lower() in ("aarch64", "arm64"), FEATURES.get(form, ["aes"])
    if needed and (is_arm != (form == "armv8") or not all(map(llvm.get_host_cpu_features().get, needed))):
        pytest.skip("this CPU lacks the instructions")
    cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in needed)}
    assert (
        subprocess.check_output([sys.executable, "-c", CHECK], env=os.environ | cpu, text=True).strip()
        == form
    )


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "form"),
    [
        ("arm64-apple-darwin", "apple-m1", "", "armv8"),
        ("aarch64-unknown-linux-gnu", "cortex-a72", "+neon,-aes", "portable"),
        ("x86_64-pc-windows-msvc", "haswell", "+aes,+avx2,-vaes", "aes-ni"),
        ("riscv64-unknown-linux-gnu", "generic", "+aes", "portable"),
    ],
)
def test_the_form_follows_the_cpu(triple, cpu, features, form):
    assert instruction_set(triple, cpu, features) == form
