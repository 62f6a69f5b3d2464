"""Trains and samples a tiny model with the installed Python package."""

import sys
import warnings

import ingot.torch
import torch
from transformers import LlamaConfig, LlamaForCausalLM

assert ingot.__file__.startswith(sys.prefix), ingot.__file__

warnings.filterwarnings("error", "ingot")  # which it gives when it leaves a call to transformers
torch.manual_seed(0)
sizes = dict(vocab_size=32, hidden_size=64, intermediate_size=128, num_attention_heads=2)
model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, eos_token_id=None, **sizes))
model = ingot.torch.accelerate(model.train())
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
tokens = torch.randperm(32)[None]
for _ in range(40):
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

sampled = model.eval().generate(tokens[:, :2], max_new_tokens=30, do_sample=False, use_cache=False)
assert torch.equal(sampled, tokens), sampled
print(f"loss {loss.item():.4f}, and the sample is the text that it learned")
