"""`ingot.torch` has ingot's fused layers as PyTorch modules; `ingot.triton` runs Triton kernels."""

from ingot._library import IngotError

__all__ = ["IngotError"]
