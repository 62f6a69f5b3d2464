"""Stands in for `triton.runtime`: what programs ask about the machine."""

import os
import sys
import types
from typing import Any, NamedTuple

from ingot.triton import _autotuner, _jit, errors, testing
from ingot.triton._autotuner import Autotuner, Heuristics, autotune, heuristics
from ingot.triton._jit import JITFunction, KernelInterface
from ingot.triton._tuning import Config
from ingot.triton.errors import OutOfResources

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "OutOfResources",
    "autotune",
    "autotuner",
    "driver",
    "errors",
    "heuristics",
    "jit",
]
__path__: list[str] = []  # so that modules can be imported from it


class GPUTarget(NamedTuple):
    backend: str  # "cuda" or "cpu"
    arch: int  # 90 for Hopper; 0 for a CPU
    warp_size: int


def _cuda() -> Any:
    """`torch.cuda`, if the program uses PyTorch and that has a GPU."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch is not None and torch.cuda.is_available() else None


class _Driver:
    """Speaks of PyTorch's current GPU, or else of the CPU."""

    @property
    def utils(self) -> "_Driver":
        return self

    def get_current_device(self) -> int:
        return _cuda().current_device() if _cuda() else 0

    def get_current_stream(self, device: int | None = None) -> int:
        return _cuda().current_stream(device).cuda_stream if _cuda() else 0

    def get_current_target(self) -> GPUTarget:
        if not _cuda():
            return GPUTarget("cpu", 0, 1)
        major, minor = _cuda().get_device_capability()
        return GPUTarget("cuda", 10 * major + minor, 32)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device()) if _cuda() else torch.device("cpu")

    def get_benchmarker(self) -> Any:
        return testing.do_bench

    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        """A CPU's core counts as a multiprocessor, with no limit on memory or registers."""
        if not _cuda():
            cores = len(os.sched_getaffinity(0))
            limits = {"max_shared_mem": 2**31 - 1, "max_num_regs": 65536}
            return {"multiprocessor_count": cores, "warpSize": 32, **limits}
        properties = _cuda().get_device_properties(device)
        return {
            "multiprocessor_count": properties.multi_processor_count,
            "warpSize": properties.warp_size,
            "max_shared_mem": getattr(properties, "shared_memory_per_block_optin", 48 << 10),
            "max_num_regs": properties.regs_per_multiprocessor,
        }


driver = types.ModuleType(f"{__name__}.driver")
vars(driver).update(active=_Driver(), driver=driver)
jit, autotuner = _jit, _autotuner
sys.modules.update(
    {f"{__name__}.{name}": globals()[name] for name in ("driver", "errors", "jit", "autotuner")}
)
