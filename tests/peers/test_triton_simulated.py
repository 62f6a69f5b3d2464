"""Runs the CUDA source of Triton kernels on a simulated GPU: see tests/simulator."""

import os
import subprocess
import sys

import pytest
from triton_twins import BUILD, ROOT

# With NumPy, as a process that imports PyTorch takes longer than these kernels.
PRODUCTS = """
import numpy as np
import ingot.triton as triton
import ingot.triton.language as tl

@triton.jit
def chain(a, b, c, out, steps, M: tl.constexpr, N: tl.constexpr, CHAINED: tl.constexpr):
    rows, columns = tl.arange(0, M), tl.arange(0, N)
    square = columns[:, None] * N + columns[None, :]
    left = a + rows[:, None] * (N * steps) + columns[None, :]
    total = tl.zeros([M, N], tl.float32)
    for step in range(steps):
        product = tl.dot(tl.load(left), tl.load(b + step * N * N + square))
        if CHAINED:
            total += tl.dot(product.to(tl.float16), tl.load(c + step * N * N + square).T)
        else:
            total += product
        left += N
    tl.store(out + rows[:, None] * N + columns[None, :], total)

random = np.random.default_rng(0)
for m, n, steps, chained, warps in [(128, 32, 5, False, 8), (64, 64, 4, True, 4)]:
    a = random.integers(-2, 3, [m, steps, n]).astype(np.float16)
    b, c = random.integers(-2, 3, [2, steps, n, n]).astype(np.float16)
    out = np.zeros([m, n], np.float32)
    arguments = a, b, c, out, steps, m, n, chained
    chain[(2,)](*arguments, num_warps=warps)
    compiled = chain.warmup(*arguments, grid=(2,), num_warps=warps)
    products = np.einsum("msk,skn->smn", a, b, dtype=np.float32)
    expected = np.einsum("smk,snk->mn", products, c) if chained else products.sum(0)
    assert np.array_equal(out, expected)
    print(compiled.asm["source"].partition("tile_kernel")[2])
"""


@pytest.mark.parametrize(("capability", "instruction"), [(90, " wgmma_f16<"), (80, " mma_f16(")])
def test_pipelined_dots_run_on_tensor_cores(tmp_path, capability, instruction):
    script = tmp_path / "products.py"
    script.write_text(PRODUCTS)
    environment = os.environ | {
        "INGOT_LIBRARY": str(BUILD / "tests" / "libingot_simulated.so"),
        "INGOT_SIMULATED_CAPABILITY": str(capability),
        "PYTHONPATH": str(ROOT / "python"),
    }
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert instruction in done.stdout
    assert done.stdout.count("await_copies<1>") == 2


def test_random_kernels_match_their_meaning():
    command = [BUILD / "tests" / "check_custom", "simulated", "0", "6"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("0 of 6 kernels differ\n"), done.stdout + done.stderr
