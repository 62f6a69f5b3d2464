"""Holds seeded random kernels to real Triton. INGOT_TRITON_SEEDS=100-400 runs other seeds."""

import os

import pytest
from triton_probe import Probe
from triton_random_kernels import PROGRAMS, RandomKernel
from triton_random_values import LARGEST_BLOCK

FIRST, _, LAST = os.environ.get("INGOT_TRITON_SEEDS", "1-8").partition("-")


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_a_random_kernel_computes_what_triton_does(tmp_path, device, seed):
    kernel = RandomKernel(seed)
    Probe(tmp_path, device, reaches_all=False)(
        "\n".join(kernel.lines),
        helpers="\n".join(kernel.helpers),
        grid=(PROGRAMS,),
        warps=kernel.warps,
        largest=LARGEST_BLOCK,
        **kernel.arguments(),
    )
