"""Holds accelerated transformers models to the same models as they were."""

import contextlib
import copy
import pickle

import pytest
import torch
from library_rig import assert_as_exact, assert_close, distance, it, programs_asked_for
from transformers import AutoConfig, AutoModelForCausalLM

# A call that fell back to transformers' own layers would match them for no good reason.
pytestmark = pytest.mark.filterwarnings("error:ingot. transformers' own layers")

TOLERANCE = 5e-5
VOCABULARY = 200
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4, "original_max_position_embeddings": 16}
FAMILIES = {
    "qwen3": {"tie_word_embeddings": True},
    "qwen2": {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "llama": {"rope_parameters": YARN, "mlp_bias": True},
}


def make_pair(device, family="qwen3", **settings):
    """A model, and an accelerated copy."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        family,
        vocab_size=VOCABULARY,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=64,
        max_position_embeddings=64,
        eos_token_id=None,
        **FAMILIES[family] | settings,
    )
    model = AutoModelForCausalLM.from_config(config).to(device).train()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model, it.accelerate(copy.deepcopy(model))


def make_batch(device, padding=None):
    ids = torch.randint(VOCABULARY, (3, 21), device=device)
    if padding is None:
        return {"input_ids": ids, "labels": ids}
    mask = torch.ones_like(ids)
    mask[1, padding] = 0
    follows_padding = mask.roll(1, 1) == 0
    labels = ids.masked_fill((mask == 0) | follows_padding, -100)
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}


def step(model, batch, arithmetic=None):
    model.zero_grad()
    with arithmetic or contextlib.nullcontext():
        output = model(**batch)
    output.loss.backward()
    is_real = batch.get("attention_mask", torch.ones_like(batch["input_ids"])) != 0
    gradients = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    return {"loss": output.loss.detach(), "logits": output.logits.detach()[is_real], **gradients}


def assert_same_step(pair, batch):
    assert_close(step(pair[1], batch), step(pair[0], {"use_cache": False} | batch), TOLERANCE)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_and_gradients_are_the_same(family, device):
    pair = make_pair(device, family)
    before = programs_asked_for()
    assert_same_step(pair, make_batch(device))
    assert programs_asked_for() > before
    assert list(pair[1].state_dict()) == list(pair[0].state_dict())


def test_under_autocast_it_is_as_exact(device):
    model, fused = make_pair(device)
    batch = make_batch(device, slice(15, None))
    exact = step(copy.deepcopy(model), batch)
    ours, theirs = (step(m, batch, torch.autocast(device, torch.bfloat16)) for m in (fused, model))
    assert_as_exact(ours, theirs, exact)


@pytest.mark.parametrize("padding", [slice(15, None), slice(0, 4), slice(None)], ids=str)
def test_padding_is_not_seen(padding, device):
    assert_same_step(make_pair(device), make_batch(device, padding))


def test_positions_pack_sequences_unless_there_is_a_mask(device):
    pair = make_pair(device)
    batch = make_batch(device) | {"num_items_in_batch": 100}
    positions = torch.cat([torch.arange(8), torch.arange(3, 16)])[None].to(device)
    assert_same_step(pair, batch | {"position_ids": positions})
    mask = torch.ones_like(batch["input_ids"])
    assert_same_step(pair, batch | {"position_ids": positions, "attention_mask": mask})


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing(reentrant, device):
    pair = make_pair(device)
    pair[1].gradient_checkpointing_enable({"use_reentrant": reentrant})
    assert_same_step(pair, make_batch(device, slice(15, None)))


@pytest.mark.filterwarnings("ignore:ingot. 8 bits are emulated")
def test_a_checkpointed_layer_runs_again_in_the_same_recipe(device):
    model, fused = make_pair(device)
    checkpointed = copy.deepcopy(fused)
    checkpointed.gradient_checkpointing_enable({"use_reentrant": True})
    batch = make_batch(device)
    steps = [step(m, batch, it.autocast("fp8_delayed")) for m in (checkpointed, fused)]
    assert_close(*steps, torch.finfo(torch.bfloat16).eps)
    assert 1e-2 < distance(steps[0]["logits"], step(model, batch)["logits"]) < 0.25


def test_hidden_states_copies_and_a_second_call_of_accelerate(device):
    model, fused = make_pair(device)
    fused = it.accelerate(pickle.loads(pickle.dumps(copy.deepcopy(fused))))
    ids = make_batch(device)["input_ids"]
    ours, theirs = (m.model(ids, output_hidden_states=True).hidden_states for m in (fused, model))
    assert_close(dict(enumerate(ours)), dict(enumerate(theirs)), TOLERANCE)


# --- What the fused layers leave to transformers ---


def test_generation_with_a_cache_gives_the_same_tokens(device):
    model, fused = (m.eval() for m in make_pair(device))
    prompts = make_batch(device, slice(0, 4))
    del prompts["labels"]
    expected = model.generate(**prompts, max_new_tokens=4)
    with pytest.warns(UserWarning, match="the call has a cache"):
        assert torch.equal(fused.generate(**prompts, max_new_tokens=4), expected)
    assert torch.equal(fused.generate(**prompts, max_new_tokens=4, use_cache=False), expected)


def test_masks_that_spans_cannot_express(device):
    pair = make_pair(device)
    with pytest.warns(UserWarning, match="padding between tokens"):
        assert_same_step(pair, make_batch(device, slice(5, 9)))
    batch = make_batch(device, slice(15, None))
    with pytest.warns(UserWarning, match="a label that follows padding"):
        assert_same_step(pair, batch | {"labels": batch["input_ids"]})
    everything = torch.ones(3, 1, 21, 21, dtype=torch.bool, device=device)
    with pytest.warns(UserWarning, match=r"not \[batch, sequence\]"):
        ours, theirs = (m(batch["input_ids"], attention_mask=everything).logits for m in pair)
    assert distance(ours, theirs) < TOLERANCE


def test_a_hook_or_an_adapter_is_not_passed_over(device):
    pair = make_pair(device)
    for model in pair:
        model.model.layers[0].mlp.up_proj.register_forward_hook(lambda _, __, output: 2 * output)
        attention = model.model.layers[1].self_attn
        attention.o_proj = torch.nn.Sequential(attention.o_proj, torch.nn.Tanh())
    with pytest.warns(UserWarning, match="_proj has an adapter, a hook or another class"):
        assert_same_step(pair, make_batch(device))


def test_refusals():
    with pytest.raises(TypeError, match="and not Linear"):
        it.accelerate(torch.nn.Linear(2, 2))
    with pytest.raises(ValueError, match="silu, and not gelu"):
        make_pair("cpu", hidden_act="gelu")
    batch = make_batch("cpu")
    with pytest.raises(RuntimeError, match="outside the vocabulary"):
        make_pair("cpu")[1](**batch | {"labels": batch["labels"] + VOCABULARY})
