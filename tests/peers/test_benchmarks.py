"""The benchmarks' PyTorch programs do the whole work of a step, so that their times are fair."""

import copy
import importlib
import io
import json
import sys
from dataclasses import replace

import pytest
import torch
from conftest import ROOT
from tiny_experts import EXPERT_FAMILIES

CPU = torch.device("cpu")


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of bench/. Nothing is compiled, which would take a minute."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    torch.manual_seed(0)
    with torch.compiler.set_stance("force_eager"):
        yield importlib.import_module


@pytest.fixture
def shape(bench):
    return replace(bench("shapes").SHAPES["tiny"], vocab_size=96, initializer_range=0.05)


def merged(model, read):
    """`read` of each of transformers' weights, flat, in the tuned trainer's order and grouping."""
    groups = [[model.embed_tokens]]
    for layer in model.layers:
        attention, mlp = layer.self_attn, layer.mlp
        groups += [[layer.input_layernorm], [attention.q_proj, attention.k_proj, attention.v_proj]]
        groups += [[attention.q_norm], [attention.k_norm], [attention.o_proj]]
        groups += [[layer.post_attention_layernorm], [mlp.gate_proj, mlp.up_proj], [mlp.down_proj]]
    groups.append([model.norm])
    return [torch.cat([read(part.weight).flatten() for part in group]) for group in groups]


def distance(ours, theirs):
    return (ours - theirs).norm() / theirs.norm()


def test_the_tuned_step_is_transformers_step(bench, shape):
    rows = torch.randint(shape.vocab_size, (2, 17))
    plain = bench("torch_transformers").TransformersTrainer(shape, CPU)
    tuned = bench("torch_tuned").TunedTrainer(shape, rows)
    starts = merged(plain.model.model, torch.Tensor.detach)
    for state, start in zip(tuned.states, starts, strict=True):
        state.master.copy_(start)
        state.rounded.copy_(start)
    for _ in range(3):
        plain.dense_step(rows, compiles=False)()
        tuned.step()

    ends = merged(plain.model.model, torch.Tensor.detach)
    moments = merged(plain.model.model, lambda weight: plain.optimizer.state[weight]["exp_avg"])
    for index, state in enumerate(tuned.states):
        assert distance(state.first_moment, moments[index]) < 0.05
        assert torch.equal(tuned.weights[index].flatten(), state.master.bfloat16())
    # AdamW's first steps go by each gradient's sign, which rounding turns for the smallest.
    masters = torch.cat([state.master for state in tuned.states])
    assert distance(masters - torch.cat(starts), torch.cat(ends) - torch.cat(starts)) < 0.2


def test_padding_and_splitting_a_batch_leave_its_gradient(bench, shape):
    rows = [torch.randint(shape.vocab_size, (length,)).tolist() for length in (5, 19, 11)]
    examples = [{"input_ids": row, "labels": [-100] * 3 + row[3:]} for row in rows]
    moments = []
    for rows_at_once in (1, 3):
        torch.manual_seed(0)
        trainer = bench("torch_transformers").TransformersTrainer(shape, CPU)
        trainer.padded_step(examples, rows_at_once)
        states = trainer.optimizer.state.values()
        moments.append(torch.cat([state["exp_avg"].flatten() for state in states]))
    assert distance(*moments) < 0.02


def test_the_lora_step_trains_fp32_adapters_on_each_linear_layer_and_nothing_else(bench, shape):
    trainer = bench("torch_transformers").TransformersTrainer(shape, CPU, lora_rank=4)
    starts = {name: weight.clone() for name, weight in trainer.model.named_parameters()}
    trainer.dense_step(torch.randint(shape.vocab_size, (2, 17)), compiles=False)()
    assert len(trainer.optimizer.state) == shape.num_hidden_layers * 7 * 2
    for name, weight in trainer.model.named_parameters():
        assert weight.dtype == (torch.float32 if "lora_" in name else torch.bfloat16)
        assert torch.equal(weight, starts[name]) == ("lora_" not in name), name


@pytest.fixture
def grpo(bench, shape, monkeypatch):
    """Makes the GRPO peer in a mode, with two micro-batches a step."""
    monkeypatch.setitem(
        bench("shapes").SHAPES, "tiny", replace(shape, num_attention_heads=4, num_key_value_heads=2)
    )
    work = bench("grpo_work").GrpoWork("tiny", prompts=2, samples=3, prompt=5, new=7)
    return lambda mode: bench("torch_grpo").GrpoTrainer(work, mode, 4, CPU)


def test_the_grpo_peers_gradient_is_that_of_its_sampler(grpo):
    trainer = grpo("stock")
    rows = trainer.sample(torch.tensor(trainer.work.prompts_of_step(0)))
    assert rows.shape == (6, 12)
    rewards = torch.rand(2, 3)
    advantages = (rewards - rewards.mean(1, keepdim=True)) / rewards.std(1, keepdim=True)
    model = copy.deepcopy(trainer.sampler).float()
    drawn = model(rows).logits[:, 4:-1].log_softmax(-1).gather(-1, rows[:, 5:, None])
    (-advantages.flatten() * drawn.mean((1, 2))).mean().backward()

    trainer.learn(rows, rewards)
    expected = merged(model.model, lambda weight: weight.grad)
    for ours, theirs in zip(trainer.sums, expected, strict=True):
        assert distance(ours.flatten(), theirs) < 0.05
    sampled_with = torch.cat(merged(trainer.sampler.model, torch.Tensor.detach))
    assert torch.equal(sampled_with, torch.cat([state.rounded for state in trainer.learner.states]))
    assert not torch.equal(
        sampled_with.float(), torch.cat(merged(model.model, torch.Tensor.detach))
    )


def test_the_grouped_attention_and_a_used_cache_change_no_sample(grpo):
    samples = []
    for mode, earlier_steps in (("stock", 0), ("grouped", 1)):
        torch.manual_seed(0)
        trainer = grpo(mode)
        trainer.sampler.float()
        for step in range(earlier_steps):
            trainer.sample(torch.tensor(trainer.work.prompts_of_step(1 + step)))
        torch.manual_seed(1)
        samples.append(trainer.sample(torch.tensor(trainer.work.prompts_of_step(0))))
    assert torch.equal(*samples)


@pytest.mark.parametrize("family", EXPERT_FAMILIES)
def test_the_experts_peer_takes_the_step_of_the_plain_model(bench, family):
    peer = bench("torch_experts")
    # Each query takes all keys, as bf16 would choose other ones than fp32.
    config = peer.FAMILIES[f"tiny-{family}"].config | dict(index_topk=128)
    trainer = peer.ExpertTrainer(config, compiles=False)
    rows = peer.random_rows(f"tiny-{family}", 128)
    plain = copy.deepcopy(trainer.model).float().requires_grad_()
    plain.set_experts_implementation("eager")
    logits = plain(rows[:, :-1]).logits
    torch.nn.functional.cross_entropy(logits[0], rows[0, 1:]).backward()
    reached = [weight for weight in plain.parameters() if weight.grad is not None]
    norm = torch.nn.utils.clip_grad_norm_(reached, max_norm=1)

    assert trainer.step(rows)[1].item() == pytest.approx(norm.item(), rel=0.02)
    moments = torch.cat([state.first_moment.flatten() for state in trainer.states])
    assert distance(moments, 0.1 * torch.cat([weight.grad.flatten() for weight in reached])) < 0.1
    for state, weight, start in zip(trainer.states, trainer.weights, reached, strict=True):
        assert not torch.equal(state.master.flatten(), start.flatten())
        assert torch.equal(weight.flatten(), state.master.bfloat16().flatten())


def run_main(module, monkeypatch, capsys, *words):
    monkeypatch.setattr(sys, "argv", [module.__name__, *words])
    assert not module.main()
    return [json.loads(line) for line in capsys.readouterr().out.splitlines() if line[:1] == "{"]


def test_the_experts_peer_times_the_first_length_that_fits(bench, monkeypatch, capsys):
    peer = bench("torch_experts")
    loss = peer.ExpertTrainer.loss

    def loss_in_little_memory(trainer, rows):
        if rows.shape[1] > 33:
            raise torch.OutOfMemoryError
        return loss(trainer, rows)

    monkeypatch.setattr(peer.ExpertTrainer, "loss", loss_in_little_memory)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    monkeypatch.setenv("PYTORCH_ALLOC_CONF", "")
    _, figures = run_main(peer, monkeypatch, capsys, "eager", "tiny-deepseek_v3", "64", "32", "16")
    assert (figures["too_long"], figures["length"]) == ([64], 32)


# It stands in for the peer, whose imports alone take longer than this test.
FAILING_PEER = """
import json, sys
mode, _, *lengths = (word for word in sys.argv[1:] if not word.startswith("--"))
if lengths == ["48"]:
    sys.exit("cannot compile")
print(json.dumps({"ready_s": 0}), flush=True)
sys.stdin.readline()
print(json.dumps({"length": 32, "step_ms": 1} if mode == "eager" else {"too_long": lengths}))
"""


def test_ingot_runs_at_the_length_of_the_peer_that_works(bench, monkeypatch, capsys, tmp_path):
    experts = bench("experts")
    monkeypatch.setattr(experts, "PEER", tmp_path / "peer.py")
    experts.PEER.write_text(FAILING_PEER)
    lines = run_main(experts, monkeypatch, capsys, "qwen3_moe=48,32", "--smoke")
    assert [line["messages"] for line in lines if "failed" in line] == ["cannot compile\n"]
    peer, ours = (line for line in lines if "step_ms" in line)
    assert (peer["side"], ours["side"], ours["length"]) == ("eager", "ingot", 32)


def test_a_triton_case_is_timed_only_if_its_sides_agree(bench):
    trials = bench("triton_trial")
    trial = trials.GpuTrial("add", "cpu", torch.float32, (100,))
    [first] = trial.prepare()
    assert first.details["kernels"] == 1
    assert all(row.ratio() > 0 for row in [first, *trial.measure()])

    calls = trial.works["triton"].calls
    calls[""] = lambda call=calls[""]: call() * 1.001
    with pytest.raises(ValueError, match="apart"):
        trial.prepare()
