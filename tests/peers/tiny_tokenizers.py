"""Small tokenizers for CLIP and T5, in folders that are laid out as FLUX.1-dev's."""

import json
import string

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WORDS = ["a", "an", "the", "of", "on", "photo", "picture", "red", "green", "blue"]
WORDS += ["circle", "square", "cat", "dog", "black", "white"]
CLIP_START = "<|startoftext|>"
CLIP_END = "<|endoftext|>"
CLIP_LENGTH = 77


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, indent=2), encoding="utf-8")


def write_tokenizer_config(folder, special_tokens, **settings):
    write_json(folder / "special_tokens_map.json", special_tokens)
    write_json(folder / "tokenizer_config.json", special_tokens | settings)


def spell_out(words):
    """Merges that join each word from the left."""
    pairs = [
        (word[:end], word[end] + ("</w>" if end == len(word) - 1 else ""))
        for word in words
        for end in range(1, len(word))
    ]
    return list(dict.fromkeys(pairs))


def write_clip_tokenizer(folder, merges=None):
    """Writes vocab.json and merges.txt, and returns the number of tokens."""
    merges = merges or spell_out(WORDS)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    names = alphabet + [name + "</w>" for name in alphabet] + ["".join(pair) for pair in merges]
    names = [*dict.fromkeys(names), CLIP_START, CLIP_END]
    write_json(folder / "vocab.json", {name: index for index, name in enumerate(names)})
    lines = ["#version: 0.2", *(" ".join(pair) for pair in merges), ""]
    (folder / "merges.txt").write_text("\n".join(lines), encoding="utf-8")
    flags = {"lstrip": False, "rstrip": False, "single_word": False, "special": True}
    write_tokenizer_config(
        folder,
        {"bos_token": CLIP_START}
        | dict.fromkeys(["eos_token", "pad_token", "unk_token"], CLIP_END),
        added_tokens_decoder={
            len(names) - 2: {"content": CLIP_START, "normalized": True} | flags,
            len(names) - 1: {"content": CLIP_END, "normalized": False} | flags,
        },
        model_max_length=CLIP_LENGTH,
        tokenizer_class="CLIPTokenizer",
    )
    return len(names)


def write_t5_tokenizer(folder):
    """Writes a Unigram tokenizer.json, and returns the number of tokens."""
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    pieces = [(name, 0.0) for name in special.values()]
    pieces += [("▁" + word, -3 - index / 8) for index, word in enumerate(WORDS)]
    pieces += [(letter, -6.0) for letter in "▁.,!" + string.ascii_letters + string.digits]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=2))
    tokenizer.add_special_tokens(list(special.values()))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 1)]
    )
    tokenizer.decoder = decoders.Metaspace()
    write_tokenizer_config(
        folder, special, extra_ids=0, model_max_length=512, tokenizer_class="T5Tokenizer"
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return len(pieces)
