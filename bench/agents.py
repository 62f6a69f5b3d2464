"""Agent RL on recipes/calculator-*.yaml. Each prints lines of JSON.

learning   held-out accuracy in percent after the fine-tuning, after GRPO, after GRPO on shuffled
           rewards, and of the trained model without its tool
waiting    the seconds that `generate` takes when each call of the tool takes 200 ms
"""

import argparse
import json
import statistics
from pathlib import Path

from report import print_json
from sides import BYTE_TOKENIZER, INGOT, ROOT, Runner, scratch_runner

SFT = ROOT / "recipes" / "calculator-sft.yaml"
GRPO = ROOT / "recipes" / "calculator-grpo.yaml"
TEMPLATE = ROOT / "recipes" / "tools.jinja"
SHUFFLED_REWARD = f"reward={ROOT}/bench/shuffled_reward.py:reward_of_turns"
TIME_LIMIT_SECONDS = 3600

SLOW_TOOL = """
import time

def code_interpreter(code: str) -> str:
    time.sleep(0.2)
    return "42"
"""
TINY_MODEL = [f"model={BYTE_TOKENIZER}", "init=random", "learning_rate=3e-3", "epochs=15"]
LONG_ROWS = ["max_length=1024"]
WAYS = {
    "overlapped": [],
    "one call at a time": ["tool_workers=1"],
    "in turn": ["tool_workers=1", "deterministic=true"],  # nothing is decoded meanwhile
}
PROMPTS = 8
SAMPLES = 8
ROUNDS = 3


class Experiment:
    def __init__(self, runner: Runner, keys: list[str]) -> None:
        self.runner = runner
        self.keys = keys

    def lines(self, part: str) -> list[str]:
        return self.runner.launch([ROOT / "scripts" / "calculator.sh", part]).output.splitlines()

    def dataset(self, lines: list[str]) -> str:
        file = self.runner.new_folder() / "rows.jsonl"
        file.write_text("\n".join(lines))
        return f"dataset={file}"

    def rows(self, part: str) -> str:
        return self.dataset(self.lines(part))

    def train(self, recipe: Path, keys: list[str]) -> str:
        """Returns the key that names the result."""
        folder = self.runner.new_folder()
        self.runner.launch([INGOT, "train", recipe, *self.keys, *keys, f"output_dir={folder}"])
        return f"model={folder / 'model'}"

    def fine_tune(self, keys: list[str]) -> str:
        return self.train(SFT, [f"chat_template={TEMPLATE}", self.rows("traces"), *keys])

    def tiny_model(self) -> list[str]:
        """The keys that make one from scratch, with its own tokens in place of ChatML's."""
        template = self.runner.new_folder() / "tools.jinja"
        text = TEMPLATE.read_text().replace("<|im_start|>", "<|system|>")
        template.write_text(text.replace("<|im_end|>", "<|end|>"))
        return [*TINY_MODEL, f"chat_template={template}"]

    def report_accuracy(self, name: str, keys: list[str]) -> None:
        words = [INGOT, "eval", GRPO, *self.keys, self.rows("test"), *keys, "--json"]
        figures = json.loads(self.runner.launch(words).output)
        print_json({"run": name, "accuracy": 100 * figures["accuracy"]})

    def learning(self, seeds: list[int]) -> None:
        start = [self.fine_tune([]), self.rows("train")]
        self.report_accuracy("fine-tuned", start[:1])
        for seed in seeds:
            model = self.train(GRPO, [*start, f"seed={seed}"])
            self.report_accuracy(f"seed {seed}", [model])
        self.report_accuracy("the last without its tool", [model, "tools=null"])
        for seed in seeds:
            control = self.train(GRPO, [*start, f"seed={seed}", SHUFFLED_REWARD])
            self.report_accuracy(f"shuffled rewards, seed {seed}", [control])

    def waiting(self, name: str, keys: list[str]) -> None:
        tool = self.runner.new_folder() / "slow.py"
        tool.write_text(SLOW_TOOL)
        common = [f"tools={tool}:code_interpreter", *LONG_ROWS]
        words = [INGOT, "generate", self.fine_tune([*keys, *common]), *self.keys, *common, "--json"]
        traces = map(json.loads, self.lines("traces")[:PROMPTS])
        prompts = [json.dumps({"prompt": trace["messages"][:1]}) for trace in traces]
        words += [self.dataset(prompts), f"num_generations={SAMPLES}", "max_turns=2"]
        self.runner.launch(words)  # compiles the kernels
        for way, changes in WAYS.items():
            runs = [self.runner.launch([*words, *changes]) for _ in range(ROUNDS)]
            seconds = statistics.median(run.seconds for run in runs)
            calls = runs[0].output.count('"content":"42"')
            print_json({"model": name, "way": way, "calls": calls, "seconds": seconds})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["learning", "waiting"])
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="such as device=cpu")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    with scratch_runner("agents", TIME_LIMIT_SECONDS) as runner:
        experiment = Experiment(runner, options.keys)
        if options.what == "learning":
            experiment.learning(options.seeds)
        else:
            experiment.waiting("tiny", experiment.tiny_model())
            experiment.waiting("SmolLM2-135M", [])


if __name__ == "__main__":
    main()
