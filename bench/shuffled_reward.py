"""Rewards for control runs. Texts get a one for each right answer, dealt out at random."""

import random
from pathlib import Path
from typing import Any


def reward(completions: list[str], answer: list[int], **_: Any) -> list[float]:
    pairs = zip(completions, answer, strict=True)
    rewards = [float(text.strip() == str(right)) for text, right in pairs]
    random.Random("".join(completions)).shuffle(rewards)
    return rewards


def reward_of_turns(
    completions: list[list[dict[str, Any]]], answer: list[int], **_: Any
) -> list[float]:
    return reward([turns[-1]["content"].removeprefix("Answer:") for turns in completions], answer)


def reward_of_images(images: list[str], **_: Any) -> list[float]:
    """Any change to an image gives it another reward, at random."""
    return [random.Random(Path(image).read_bytes()).random() for image in images]
