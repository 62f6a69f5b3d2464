"""A Qwen3 in PyTorch that trains in bf16 or by a recipe of 8 bits, with the references' codecs.

Tensors between layers are bf16, and each layer computes in fp32. Rows of a batch lie end to end.
"""

from collections import defaultdict

import numpy as np
import torch
from codes import LARGEST, decode, encode
from torch.nn.functional import cross_entropy, pad, silu

INPUT, WEIGHT, GRADIENT = "input", "weight", "gradient"
FIRST_PEAKS = {INPUT: 448.0, WEIGHT: 14.0, GRADIENT: 1.0}


def rounded(x, name):
    return torch.from_numpy(decode(encode(x.contiguous().numpy(), name), name))


def round_blocks(x, rows, columns):
    """Each block has the least power of two that brings it within E4M3's range."""
    padded = pad(x, (0, -x.shape[1] % columns))
    blocks = padded.view(-1, rows, padded.shape[1] // columns, columns)
    peaks = blocks.abs().amax((1, 3), keepdim=True).double()
    scales = (peaks / LARGEST["e4m3"]).log2().ceil().clamp(min=-126).exp2().float()
    return (rounded(blocks / scales, "e4m3") * scales).view_as(padded)[:, : x.shape[1]]


class Recipe:
    def __init__(self, name):
        self.name = name
        self.history = defaultdict(list)  # of peaks, by the layer and the role
        self.peaks = {}  # of this step
        self.loss_scale = 1  # the history has the gradients' peaks without it
        self.elements = self.zeroed = 0  # of this step's activations and gradients

    def end_step(self):
        """Returns the share of the elements that became zero."""
        for key, peak in self.peaks.items():
            self.history[key].append(peak)
        share = self.zeroed / self.elements
        self.elements = self.zeroed = 0
        return share

    def round_tensor(self, x, layer, role):
        peak = np.float32(x.abs().max())
        unit = np.float32(self.loss_scale if role == GRADIENT else 1)
        self.peaks[layer, role] = peak / unit
        if self.name == "fp8_delayed":
            known = self.history[layer, role]
            peak = max(known) * unit if known else FIRST_PEAKS[role]
        if self.name == "hif8":
            name, target = "hif8", 224 if role == GRADIENT else 15
        else:
            name = "e5m2" if role == GRADIENT else "e4m3"
            target = LARGEST[name]
        factor = float(np.float32(target) / np.float32(peak))
        return rounded(x * factor, name).double() / factor

    def operand(self, x, layer, role):
        """The values that a product sees of `x`, whose rows it sums along."""
        x = x.detach().float().contiguous()
        if self.name == "bf16":
            return x.double()
        if self.name == "mxfp8":
            return round_blocks(x, 1, 32).double()
        if self.name == "fp8_block":
            return round_blocks(x, 128 if role == WEIGHT else 1, 128).double()
        return self.round_tensor(x, layer, role)

    def counted_operand(self, x, layer, role):
        values = self.operand(x, layer, role)
        self.elements += x.numel()
        self.zeroed += ((values == 0) & (x != 0)).sum().item()
        return values


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, recipe, layer):
        context.save_for_backward(x, weight)
        context.recipe, context.layer = recipe, layer
        inputs = recipe.counted_operand(x, layer, INPUT)
        return (inputs @ recipe.operand(weight, layer, WEIGHT).T).bfloat16()

    @staticmethod
    def backward(context, gradient):
        (x, weight), recipe, layer = context.saved_tensors, context.recipe, context.layer
        by_token = recipe.counted_operand(gradient, layer, GRADIENT)
        by_feature = recipe.operand(gradient.T, layer, GRADIENT)
        of_x = by_token @ recipe.operand(weight.T, layer, WEIGHT).T
        of_weight = by_feature @ recipe.operand(x.T, layer, INPUT).T
        return of_x.bfloat16(), of_weight.bfloat16(), None, None


def attend(query, key, value, positions):
    """[tokens, heads, size]. It divides last, so that a mean that is a tie in bf16 stays one."""
    query, key, value = (
        heads.float().repeat_interleave(query.shape[1] // heads.shape[1], 1).transpose(0, 1)
        for heads in [query, key, value]
    )
    rows = (positions == 0).cumsum(0)
    weights = (query @ key.mT / query.shape[2] ** 0.5).exp() * (rows[:, None] == rows).tril()
    return (weights @ value * weights.sum(2, keepdim=True).reciprocal()).transpose(0, 1).bfloat16()


class Qwen3:
    """`weights` are in fp32, by the names of a checkpoint. Adapters have a scale of 1."""

    def __init__(self, config, weights, recipe):
        self.config = config
        self.weights = weights
        self.recipe = self.dense_recipe = Recipe(recipe)

    def weight(self, module):
        return self.weights[f"{module}.weight"].bfloat16()

    def norm(self, x, module):
        x = x.float()
        x = x * (x.square().mean(-1, keepdim=True) + self.config.rms_norm_eps).rsqrt()
        return (x * self.weight(module).float()).bfloat16()

    def linears(self, x, scope, *names):
        """Layers that read one input are one product, and so share their scales."""
        modules = [f"{scope}.{name}" for name in names]
        matrices = [self.weight(module) for module in modules]
        product = Linear.apply(x, torch.cat(matrices), self.dense_recipe, modules[0])
        outputs = list(product.split([len(matrix) for matrix in matrices], 1))
        for index, module in enumerate(modules):
            if f"{module}.lora_A.weight" in self.weights:
                narrow = x @ self.weight(f"{module}.lora_A").T
                outputs[index] = outputs[index] + narrow @ self.weight(f"{module}.lora_B").T
        return outputs

    def rotated(self, heads, positions):
        half = self.config.head_dim // 2
        frequencies = self.config.rope_parameters["rope_theta"] ** (-torch.arange(half) / half)
        angles = (positions[:, None] * frequencies)[:, None]
        (a, b), cos, sin = heads.float().chunk(2, -1), angles.cos(), angles.sin()
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).bfloat16()

    def attention(self, x, scope, positions):
        projections = self.linears(x, scope, "q_proj", "k_proj", "v_proj")
        query, key, value = (y.unflatten(1, (-1, self.config.head_dim)) for y in projections)
        query = self.rotated(self.norm(query, f"{scope}.q_norm"), positions)
        key = self.rotated(self.norm(key, f"{scope}.k_norm"), positions)
        mixed = attend(query, key, value, positions)
        return self.linears(mixed.flatten(1), scope, "o_proj")[0]

    def mlp(self, x, scope):
        gate, up = self.linears(x, scope, "gate_proj", "up_proj")
        return self.linears((silu(gate.float()) * up.float()).bfloat16(), scope, "down_proj")[0]

    def loss(self, rows):
        """The mean over all tokens but each row's first. The head stays in bf16."""
        positions = torch.cat([torch.arange(len(row) - 1) for row in rows])
        self.recipe.loss_scale = 1 / len(positions)
        x = self.weight("model.embed_tokens")[torch.cat([row[:-1] for row in rows])]
        for scope in (f"model.layers.{layer}" for layer in range(self.config.num_hidden_layers)):
            normed = self.norm(x, f"{scope}.input_layernorm")
            x = x + self.attention(normed, f"{scope}.self_attn", positions)
            x = x + self.mlp(self.norm(x, f"{scope}.post_attention_layernorm"), f"{scope}.mlp")
        normed = self.norm(x, "model.norm")
        logits = Linear.apply(normed, self.weight("lm_head"), Recipe("bf16"), "lm_head")
        return cross_entropy(logits.float(), torch.cat([row[1:] for row in rows]))


class Qwen3Moe(Qwen3):
    """All of its layers route, with normalized weights. Only the experts are in 8 bits."""

    def __init__(self, config, weights, recipe):
        super().__init__(config, weights, recipe)
        self.dense_recipe = Recipe("bf16")

    def experts(self, x, owners, scope, *names):
        """One product with all experts' matrices, of which each row keeps its owner's part."""
        count = self.config.num_experts
        matrices = [self.weight(f"{scope}.experts.{e}.{n}") for e in range(count) for n in names]
        product = Linear.apply(x, torch.cat(matrices), self.recipe, f"{scope}.{names[0]}")
        return product.unflatten(1, (count, -1))[range(len(x)), owners].float()

    def mlp(self, x, scope):
        scores = (x.float() @ self.weight(f"{scope}.gate").float().T).softmax(1)
        weights, chosen = scores.topk(self.config.num_experts_per_tok)
        weights = weights / weights.sum(1, keepdim=True)
        owners, order = chosen.flatten().sort(stable=True)
        rows = x.repeat_interleave(chosen.shape[1], 0)[order]
        gate, up = self.experts(rows, owners, scope, "gate_proj", "up_proj").chunk(2, 1)
        active = (silu(gate) * up * weights.flatten()[order, None]).bfloat16()
        y = self.experts(active, owners, scope, "down_proj")
        return y[order.argsort()].unflatten(0, chosen.shape).sum(1).bfloat16()
