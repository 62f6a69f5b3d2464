"""Times a LoRA step of diffusers' FLUX transformer under PEFT, at its fastest setting.

All is bf16, with no autocast, beside one fp32 tensor of the adapters' masters. Blocks are compiled.

It compiles them in a shallow model, prints a line of JSON, and waits with an empty card for a line
on standard input, or for its end. It then prints the whole model's figures, and on a GPU prints
them again for the step as one CUDA graph.
"""

import argparse
import gc
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from diffusers import FluxTransformer2DModel
from flux_shapes import FLUX_DEV, PIXELS_PER_TOKEN, TINY_FLUX
from peft import LoraConfig, inject_adapter_in_model
from shapes import LEARNING_RATE, LORA_RANK, WEIGHT_DECAY
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_peer import DEVICE, milliseconds

TARGETS = (
    r".*blocks\.\d+\.(attn\.(to_[qkv]|add_[qkv]_proj|to_out\.0|to_add_out)"
    r"|ff(_context)?\.net\.(0\.proj|2)|proj_mlp|proj_out)"
)
IS_GPU = DEVICE.type == "cuda"


def make_model(config: dict[str, Any]) -> Any:
    torch.set_default_dtype(torch.bfloat16)
    with DEVICE:
        model: Any = FluxTransformer2DModel.from_config(config)
        adapters = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules=TARGETS)
        inject_adapter_in_model(adapters, model)
    torch.set_default_dtype(torch.float32)
    return model.bfloat16().train()


class FluxTrainer:
    def __init__(self, config: dict[str, Any], options: argparse.Namespace) -> None:
        self.model = make_model(config)
        if options.mode != "eager":
            mode = "max-autotune-no-cudagraphs" if options.mode == "autotuned" else None
            for block in [*self.model.transformer_blocks, *self.model.single_transformer_blocks]:
                block.compile(dynamic=False, fullgraph=True, mode=mode)
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.master = torch.cat([weight.detach().flatten() for weight in self.weights]).float()
        self.optimizer = torch.optim.AdamW(
            [self.master], LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True, capturable=IS_GPU
        )
        batch, side = options.batch, options.pixels // PIXELS_PER_TOKEN
        with DEVICE:
            self.latents = torch.randn(batch, side * side, config["in_channels"])
            self.text = torch.randn(batch, options.tokens, config["joint_attention_dim"]).bfloat16()
            self.pooled = torch.randn(batch, config["pooled_projection_dim"]).bfloat16()
            self.guidance = torch.ones(batch)
            self.text_places = torch.zeros(options.tokens, 3)
            self.places = torch.cartesian_prod(torch.zeros(1), *[torch.arange(float(side))] * 2)
            self.norm = torch.zeros(())

    def loss(self) -> Tensor:
        times, noise = torch.rand_like(self.guidance), torch.randn_like(self.latents)
        (velocity,) = self.model(
            hidden_states=self.latents.lerp(noise, times[:, None, None]).bfloat16(),
            encoder_hidden_states=self.text,
            pooled_projections=self.pooled,
            timestep=times,
            img_ids=self.places,
            txt_ids=self.text_places,
            guidance=self.guidance,
            return_dict=False,
        )
        return functional.mse_loss(velocity.float(), noise - self.latents)

    def step(self) -> None:
        gradients = torch.autograd.grad(self.loss(), self.weights)
        self.master.grad = torch.cat([gradient.flatten() for gradient in gradients]).float()
        self.norm.copy_(torch.nn.utils.clip_grad_norm_(self.master, max_norm=1))
        self.optimizer.step()
        rounded = self.master.bfloat16().split([weight.numel() for weight in self.weights])
        torch._foreach_copy_([weight.detach().view(-1) for weight in self.weights], rounded)


def attention_milliseconds(config: dict[str, Any], options: argparse.Namespace) -> float:
    """The best of many, as other peers may be using the card."""
    length = options.tokens + (options.pixels // PIXELS_PER_TOKEN) ** 2
    shape = options.batch, length, config["num_attention_heads"], config["attention_head_dim"]
    parts = [torch.randn(shape, device=DEVICE).bfloat16().requires_grad_() for _ in range(3)]
    query, key, value = (part.transpose(1, 2) for part in parts)

    def both_ways() -> None:
        for _ in range(10):
            mixed = functional.scaled_dot_product_attention(query, key, value)
            torch.autograd.grad(mixed, [query, key, value], mixed.detach())

    return min(milliseconds(both_ways) for _ in range(20)) / 10


def time_attention(config: dict[str, Any], options: argparse.Namespace) -> dict[SDPBackend, float]:
    """Of the back ends that work."""
    times = {}
    for backend in [SDPBackend.FLASH_ATTENTION] + [SDPBackend.CUDNN_ATTENTION] * IS_GPU:
        try:
            with sdpa_kernel(backend):
                times[backend] = attention_milliseconds(config, options)
        except RuntimeError as error:
            print(f"{backend.name}: {error}", file=sys.stderr)
    return times


def graph_count() -> int:
    return int(torch._dynamo.utils.counters["stats"]["unique_graphs"])


def print_figures(trainer: FluxTrainer, step: Callable[[], None], options: Any, name: str) -> None:
    times = [milliseconds(step) for _ in range(options.warmup + options.steps)]
    if not (trainer.norm.isfinite() and trainer.norm > 0):
        sys.exit(f"the gradient's norm is {trainer.norm.item()}")
    figures = {
        "variant": name,
        "step_ms": statistics.median(times[options.warmup :]),
        "each_step_ms": [round(each, 1) for each in times],
        "trained_weights": trainer.master.numel(),
        "graphs": graph_count(),
        "peak_gib": torch.cuda.max_memory_allocated() / 2**30 if IS_GPU else None,
        "device": DEVICE.type,
    }
    print(json.dumps(figures), flush=True)


def time_whole(config: dict[str, Any], options: argparse.Namespace) -> None:
    trainer = FluxTrainer(config, options)
    print_figures(trainer, trainer.step, options, options.mode)
    if IS_GPU:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.empty_cache()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            trainer.step()
        print_figures(trainer, graph.replay, options, f"{options.mode}, as a CUDA graph")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("mode", choices=["eager", "compiled", "autotuned"])
    add("--tiny", action="store_true", help="instead of FLUX.1-dev's shape")
    add("--batch", type=int, default=1)
    add("--pixels", type=int, default=512, help="along a side")
    add("--tokens", type=int, default=512, help="of the prompt")
    add("--warmup", type=int, default=2, help="untimed steps")
    add("--steps", type=int, default=5, help="timed steps")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    began = time.perf_counter()
    config = (TINY_FLUX if options.tiny else FLUX_DEV)["transformer"]
    if IS_GPU:
        torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
    attention = time_attention(config, options)
    with sdpa_kernel(min(attention, key=attention.__getitem__)):
        # The first block of each kind gets other inputs than the rest, and so compiles apart.
        FluxTrainer(config | {"num_layers": 2, "num_single_layers": 2}, options).step()
        gc.collect()
        torch.cuda.empty_cache()
        ready = {"ready_s": time.perf_counter() - began, "graphs": graph_count()}
        named = {backend.name: each for backend, each in attention.items()}
        print(json.dumps(ready | {"attention_ms": named}), flush=True)
        sys.stdin.readline()
        time_whole(config, options)


if __name__ == "__main__":
    main()
