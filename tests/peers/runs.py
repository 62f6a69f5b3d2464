"""Reading a run's folder, and the same training in PyTorch."""

import json
from functools import cache

import torch
import transformers
from safetensors.torch import load_file


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def column(folder, key):
    return [line[key] for line in metrics(folder) if key in line]


def saved_tensors(folder, step, role="weight"):
    return load_file(folder / f"checkpoint-{step}" / f"{role}.safetensors")


def state_of(checkpoint):
    return json.loads((checkpoint / "state.json").read_text())


def joined(checkpoint, role):
    """The whole tensors, read as docs/checkpoints.md says. An element that none has is NaN."""
    tensors, load = {}, cache(load_file)
    for name, tensor in state_of(checkpoint)["tensors"][role].items():
        whole = tensors[name] = torch.full(tensor["shape"], torch.nan)
        for piece in tensor["slices"]:
            part = load(checkpoint / piece["file"])[piece.get("tensor", name)]
            part = torch.atleast_2d(part)
            first = sum(a * b for a, b in zip(piece["offsets"], whole.stride(), strict=True))
            place = whole.as_strided(part.shape, (piece.get("stride", whole.stride(0)), 1), first)
            assert place.isnan().all(), "each element is written once"
            place.copy_(part)
    return tensors


def contents(folder):
    """Every entry below the folder with its bytes and its time, to show that nothing changed."""
    return {
        path.relative_to(folder): (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns)
        for path in [folder, *folder.rglob("*")]
    }


def mean_loss(model, examples):
    """Over the supervised tokens of lines of `ingot data --json`, padded to one length."""

    def padded(key, value):
        rows = [torch.tensor(example[key]) for example in examples]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=value)

    return model(input_ids=padded("input_ids", 0), labels=padded("labels", -100)).loss


def torch_training(model, batches, learning_rate, warmup_steps, weight_decay, max_grad_norm):
    """Takes a step on each batch with a cosine schedule. Returns the losses and the norms."""
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=learning_rate, fused=True)
    schedule = transformers.get_scheduler("cosine", optimizer, warmup_steps, len(batches))
    losses, norms = [], []
    for batch in batches:
        loss = mean_loss(model, batch)
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), max_grad_norm).item())
        losses.append(loss.item())
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return losses, norms
