"""Times a training step of each mixture of experts, beside transformers at its fastest.

  qwen3_moe      four layers of Qwen3-30B-A3B, 4 x 1024
  deepseek_v3    two layers with 16 experts, at the longest length that the peer can hold
  deepseek_v32   the same
  deepseek_v4    the same, with Flash's layers and 32 experts
  long           ingot alone: V3.2 at 32,768, with the indexer's loss

CASE=LENGTH sets a length, and CASE=LONG,SHORT those to try. Without a peer, ingot takes the first.
"""

import argparse
import json
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from card import Card
from expert_shapes import FAMILIES
from option_types import positive, setting
from peer_process import PeerProcess
from report import Comparison, describe_machine, print_json, print_table
from sides import ROOT, RunFailed, Runner, Work, recipe_keys, scratch_runner

PEER = ROOT / "bench" / "torch_experts.py"
CASES = ["qwen3_moe", "deepseek_v3", "deepseek_v32", "deepseek_v4", "long"]
LONG_LENGTH = 32768


@dataclass(frozen=True)
class Case:
    name: str
    work: Work
    lengths: list[int]
    keys: dict[str, Any]  # ingot's


def make_case(word: str, options: argparse.Namespace) -> Case:
    name, _, given = word.partition("=")
    if name not in CASES:
        sys.exit(f"there is no case {name}")
    shape = ("tiny-" if options.smoke else "") + ("deepseek_v32" if name == "long" else name)
    family = FAMILIES[shape]
    lengths = [LONG_LENGTH] if name == "long" and not options.smoke else list(family.lengths)
    if given:
        lengths = [positive(length) for length in given.split(",")]
    # transformers does not train the indexer.
    keys = {"indexer_loss_coef": 0} if "index_topk" in family.config and name != "long" else {}
    device = "cpu" if options.smoke else "cuda"
    work = Work(shape, family.batch, lengths[0], options.warmup, options.steps, device)
    return Case(name, work, lengths, keys | dict(options.key))


def write_recipe(case: Case, folder: Path) -> None:
    model = folder.resolve() / case.name
    model.mkdir(parents=True, exist_ok=True)
    (model / "config.json").write_text(json.dumps(FAMILIES[case.work.shape].config, indent=2))
    keys = {"model": model} | recipe_keys(case.work) | case.keys
    lines = [f"{key}: {value}\n" for key, value in keys.items() if value is not None]
    (folder / f"{case.name}.yaml").write_text("".join(lines))


class Peers:
    """All lengths compile at once, each in its own process, so a failed one costs little."""

    def __init__(self, runner: Runner, options: argparse.Namespace, stack: ExitStack) -> None:
        self.runner = runner
        self.options = options
        self.stack = stack

    def start(self, case: Case, mode: str, lengths: list[int]) -> PeerProcess:
        words = [PEER, mode, case.work.shape, *lengths]
        words += [f"--warmup={case.work.warmup}", f"--steps={case.work.steps}"]
        label = {"case": case.name, "side": mode, "lengths": lengths}
        peer = PeerProcess(self.runner, case.work, words, label)
        self.stack.callback(peer.stop)
        return peer

    def longest(self, ladder: list[PeerProcess]) -> dict[str, Any] | None:
        figures: list[dict[str, Any]] = []
        for peer in ladder:
            figures = figures or peer.measure(self.options.time_limit)
            peer.stop()
        return figures[0] if figures else None

    def measure(self, ladders: dict[str, list[PeerProcess]], time_limit: float) -> dict[str, Any]:
        deadline = time.perf_counter() + time_limit
        for ladder in ladders.values():
            for peer in ladder:
                peer.line(0, deadline)
        timed = {name: self.longest(ladder) for name, ladder in ladders.items()}
        return {name: figures for name, figures in timed.items() if figures}

    def compiled(self, cases: list[Case]) -> dict[str, Any]:
        ladders = {
            case.name: [self.start(case, "compiled", [length]) for length in case.lengths]
            for case in cases
        }
        return self.measure(ladders, self.options.compile_limit)

    def eager(self, cases: list[Case]) -> dict[str, Any]:
        ladders = {}
        for case in cases:
            shorter = [case.lengths[-1] * quarters // 4 for quarters in (3, 2)]  # it needs more
            lengths = case.lengths + (shorter if len(case.lengths) > 1 else [])
            ladders[case.name] = [self.start(case, "eager", lengths)]
        return self.measure(ladders, self.options.time_limit)


def time_peers(runner: Runner, cases: list[Case], options: argparse.Namespace) -> dict[str, Any]:
    """The figures of each case that has any: compiled, or else eager."""
    with ExitStack() as stack:
        peers = Peers(runner, options, stack)
        timed = {} if options.eager else peers.compiled(cases)
        return timed | peers.eager([case for case in cases if case.name not in timed])


def time_ingot(runner: Runner, case: Case, peer: dict[str, Any] | None) -> Comparison | None:
    label = {"case": case.name, "side": "ingot", "length": case.work.length}
    try:
        run = runner.ingot(case.work, "ingot", **case.keys)
    except RunFailed as error:
        print_json(label | {"failed": str(error)})
        return None
    row = Comparison(str(case.work), "median step", "ms", run.figures["step_ms"])
    if peer is not None:
        row = replace(row, peer=peer["step_ms"], against=f"transformers, {peer['side']}")
    figures = {key: run.figures[key] for key in ("step_ms", "each_step_ms")}
    figures |= {"loss": run.figures["steps"][-1]["loss"], "card_gib": run.card_gib}
    print_json(label | figures | {"seconds": run.seconds, "ratio": row.ratio()})
    return row


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="by default, all")
    add("--side", choices=["ingot", "peer"], help="by default, both")
    add("--eager", action="store_true", help="do not compile the peer")
    add("--warmup", type=positive, default=2, help="untimed steps (default: 2)")
    add("--steps", type=positive, default=5, help="timed steps (default: 5)")
    add("--key", type=setting, action="append", default=[], metavar="KEY=VALUE", help="for ingot")
    seconds: dict[str, Any] = {"type": positive, "metavar": "SECONDS"}
    add(
        "--compile-limit", default=230, help="for a process that compiles (default: 230)", **seconds
    )
    add("--time-limit", default=90, help="for a peer that has compiled (default: 90)", **seconds)
    add("--write", type=Path, metavar="FOLDER", help="only write ingot's models and recipes")
    add("--smoke", action="store_true", help="try tiny models on the CPU")
    return parser.parse_args()


def compare(runner: Runner, cases: list[Case], options: argparse.Namespace) -> bool:
    """Returns whether every side gave a figure."""
    with_peers = [case for case in cases if case.name != "long" and options.side != "ingot"]
    peers = time_peers(runner, with_peers, options)
    if options.side == "peer":
        return len(peers) == len(with_peers)
    table = []
    for case in cases:
        peer = peers.get(case.name)
        work = replace(case.work, length=peer["length"]) if peer else case.work
        if row := time_ingot(runner, replace(case, work=work), peer):
            table.append(row)
    print_table(table)
    return len(peers) == len(with_peers) and len(table) == len(cases)


def main() -> int:
    options = parse_options()
    cases = [make_case(word, options) for word in options.cases or CASES]
    if options.write:
        for case in cases:
            write_recipe(case, options.write)
        return 0
    card = None if options.smoke else Card.find()
    if card is None and not options.smoke:
        sys.exit("there is no NVIDIA GPU; --smoke needs none")
    if options.side != "peer":  # a peer needs no build
        print_json({"machine": describe_machine(card)})
    with scratch_runner("experts", options.compile_limit, card) as runner:
        return int(not compare(runner, cases, options))


if __name__ == "__main__":
    sys.exit(main())
