"""The tokenizer, held to the `tokenizers` library."""

import functools
import itertools
import json
import random
import unicodedata

import pytest
import tokenizer_samples as samples
from huggingface_hub import hf_hub_download
from tokenizer_pair import Pair, every_character, in_texts, whole_characters
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, processors
from tokenizers import pre_tokenizers as pre

REAL = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
STYLES = {
    "qwen": samples.qwen_style,
    "llama": samples.llama_style,
    "deepseek": samples.deepseek_style,
    "metaspace": samples.sentencepiece_style,
    "legacy": lambda: samples.in_legacy_form(variant("metaspace")),
}
FAMILIES = [*REAL, *STYLES]
mixed_texts = functools.cache(samples.mixed_texts)


@functools.cache
def source(family):
    """The text of a tokenizer.json."""
    if family in STYLES:
        return STYLES[family]().to_str()
    try:
        with open(hf_hub_download(REAL[family], "tokenizer.json"), encoding="utf-8") as file:
            return file.read()
    except OSError as error:
        pytest.skip(f"{REAL[family]} cannot be fetched: {error}")


def variant(family="qwen", **stages):
    tokenizer = Tokenizer.from_str(source(family))
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    return tokenizer


@pytest.fixture
def pair(tool, tmp_path):
    return functools.partial(Pair, tool("tokenize"), tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_on_megabytes_of_mixed_text(pair, family):
    pair(source(family)).check_ids(mixed_texts(1, 2_000_000), special=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_long_runs(pair, family):
    runs = [unit * 100_000 for unit in ("a", " ", "\n")]
    runs += [unit * 20_000 + "x" for unit in (" ", " \n", "7", "!", "<|im_", "\u0301\u0323")]
    pair(source(family)).check_ids(runs)


@pytest.mark.parametrize("family", ["smollm2", "deepseek", "metaspace"])
def test_decoding(pair, family):
    both = pair(source(family))
    generator = random.Random(2)
    size = both.peer.get_vocab_size()
    rows = [encoding.ids for encoding in both.peer.encode_batch(mixed_texts(3, 30_000))]
    # The first ids are single bytes, which seldom make UTF-8. The last are added, or absent.
    for low, high in ((0, 300), (0, size), (size - 10, size + 10)):
        rows += [[generator.randrange(low, high) for _ in range(200)] for _ in range(100)]
    both.check_decoding(rows)


@pytest.mark.parametrize("family", ["gpt2", "qwen", "deepseek", "metaspace", "legacy"])
def test_ranges_equal_the_library_s_on_normal_text(pair, family):
    both = pair(source(family))
    texts = [normalizers.NFC().normalize_str(text) for text in mixed_texts(4, 100_000)]
    answers = both.ask({"text": text, "ranges": True} for text in texts)
    for text, answer in zip(texts, answers, strict=True):
        expected = both.peer.encode(text, add_special_tokens=False).offsets
        assert whole_characters(text, answer["ranges"]) == expected


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_ranges_lead_back_through_normalization(pair, form):
    """Wherever two ranges meet between characters, the text between such places, normalized on
    its own, is what the tokens there decode to."""
    normalizer = getattr(normalizers, form)()
    both = pair(variant(normalizer=normalizer))
    texts = mixed_texts(5, 100_000)[1:]
    both.check_ids(texts)
    answers = both.ask({"text": text, "ranges": True} for text in texts)
    for text, answer in zip(texts, answers, strict=True):
        data = text.encode()
        starts, ends = map(list, zip(*answer["ranges"], strict=True))
        assert starts == sorted(starts) and ends == sorted(ends)
        cuts = [(0, 0)]
        for index in range(1, len(starts)):
            if ends[index - 1] == starts[index] and data[starts[index]] & 0xC0 != 0x80:
                cuts.append((index, starts[index]))
        assert len(cuts) > len(text.split()) / 2
        for (first, start), (last, end) in itertools.pairwise([*cuts, (len(starts), len(data))]):
            decoded = both.peer.decode(answer["ids"][first:last], skip_special_tokens=False)
            assert decoded == normalizer.normalize_str(data[start:end].decode())


# Numbered from 1, these differ in some bit of four, so four splits tell them all apart.
CLASSES = [rf"\p{{{name}}}" for name in ("Lu", "Ll", "Lt", "Lm", "Lo", "M", "N", "P", "S")] + [
    r"\s"
]


def test_classes_of_every_character(pair):
    """What a class matches is removed, so the ids show the class of each character."""
    texts = in_texts(every_character())
    for bit in range(4):
        chosen = "".join(name for number, name in enumerate(CLASSES, 1) if number >> bit & 1)
        step = pre.Split(Regex(f"[^{chosen}]+" if bit == 0 else f"[{chosen}]+"), "removed", bit > 0)
        pair(variant("llama", pre_tokenizer=samples.bytes_after(step))).check_ids(texts)


def test_digits_among_every_character(pair):
    """Only digits are cut off from the letters around them, and only lone characters are kept."""
    steps = pre.Digits(individual_digits=True), pre.Split(Regex("^[^a]$"), "removed", invert=True)
    texts = in_texts(["a" + character for character in every_character()])
    pair(variant("llama", pre_tokenizer=samples.bytes_after(*steps))).check_ids(texts)


@pytest.mark.parametrize("form", ["NFC", "NFKD"])
def test_normal_forms_of_every_character(pair, form):
    words = []
    for character in every_character():
        decomposed = unicodedata.normalize("NFD", character)
        if ord(character) < 0x20000 and not "\u3400" <= character <= "\u9fff":
            words.append(f" {character}\u0334")  # a mark of the lowest class moves before others
        if decomposed != character:
            words.append(f" {character}{decomposed}\u11a7")
    tokenizer = variant(normalizer=getattr(normalizers, form)())
    pair(tokenizer).check_ids(in_texts(words))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split_behaviors(pair, behavior, invert):
    steps = [pre.Split(pattern, behavior, invert) for pattern in (Regex(r"[a-m]|\s+$"), ". ")]
    # The space that goes before each piece shows where the pieces start.
    for step in steps:
        stage = pre.Sequence([step, pre.ByteLevel(add_prefix_space=True, use_regex=False)])
        pair(variant(pre_tokenizer=stage)).check_ids(mixed_texts(6, 20_000))


@pytest.mark.parametrize(
    "stages",
    [
        {"pre_tokenizer": pre.ByteLevel(add_prefix_space=True)},
        {"pre_tokenizer": pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True)])},
        {"normalizer": normalizers.Sequence([normalizers.NFKD(), normalizers.NFC()])},
        {"normalizer": normalizers.Sequence([normalizers.NFKC(), normalizers.NFD()])},
        {
            "post_processor": processors.TemplateProcessing(
                single="a $A b a", special_tokens=[("a", 5), ("b", 9)]
            )
        },
    ],
)
def test_other_stages(pair, stages):
    both = pair(variant(**stages))
    for special in (False, True):
        both.check_ids(mixed_texts(6, 20_000), special)


@pytest.mark.parametrize(
    "options", [{}, {"unk_token": "<unk>"}, {"unk_token": "<unk>", "fuse_unk": True}]
)
def test_vocabulary_that_lacks_bytes(pair, options):
    tokenizer = samples.train([r" ?\S+"], every_byte=False, size=600, **options)
    pair(tokenizer).check_ids(mixed_texts(6, 20_000))


@pytest.mark.parametrize("ignore_merges", [False, True])
@pytest.mark.parametrize("as_strings", [False, True])
def test_merges_that_do_not_reach_every_token(pair, ignore_merges, as_strings):
    file = json.loads(source("llama"))
    merges = [merge for index, merge in enumerate(file["model"]["merges"]) if index % 5]
    merges += merges[:50]  # a repeated merge has its last rank
    file["model"]["merges"] = [" ".join(merge) for merge in merges] if as_strings else merges
    file["model"]["ignore_merges"] = ignore_merges
    pair(json.dumps(file)).check_ids(mixed_texts(0, 100_000))


@pytest.mark.parametrize(
    "family, seed", [*(("qwen", seed) for seed in range(8)), ("metaspace", 0), ("legacy", 1)]
)
def test_added_tokens_with_every_option(pair, family, seed):
    generator = random.Random(seed)
    contents = ["<a>", "<a>b", "b<", "ab", "abab", "e\u0301x", "é!", "城市", "x y"]
    options = ("single_word", "lstrip", "rstrip", "normalized", "special")
    tokenizer = variant(family)
    for content in contents:
        flags = {option: generator.random() < 0.4 for option in options}
        # The library fails to skip a special token that normalization rewrites.
        flags["special"] &= content != "e\u0301x" and not (
            family == "legacy" and flags["normalized"]
        )
        tokenizer.add_tokens([AddedToken(content, **flags)])
    tokenizer.add_tokens([AddedToken("\n\n", normalized=seed % 2 == 0)])
    parts = [
        *contents,
        "éx",
        "e\u0301!",
        " ",
        "  ",
        "\n",
        "\u3000",
        "a",
        "_",
        "-",
        "Ⓐ",
        "²",
        "\u0301",
    ]
    texts = ["".join(generator.choices(parts, k=12)) for _ in range(500)]
    both = pair(tokenizer)
    both.check_ids(texts)
    both.check_decoding([encoding.ids for encoding in both.peer.encode_batch(texts)])


def test_what_added_tokens_take_for_words_and_spaces(pair):
    tokenizer = variant("llama")
    tokenizer.add_tokens([AddedToken("<a>", single_word=True, rstrip=True)])
    pair(tokenizer).check_ids(in_texts([f"-<a>{character}" for character in every_character()]))


@functools.cache
def texts_with_spaces():
    """Short texts with spaces and marks at their ends and around added tokens, and longer ones."""
    generator = random.Random(7)
    parts = [
        " ",
        "  ",
        "▁",
        "_",
        "a",
        "the",
        "7",
        "\n",
        "é",
        "e\u0301",
        "🦀",
        "<s>",
        "<0x41>",
        "<x>",
    ]
    short = ["".join(generator.choices(parts, k=generator.randint(1, 6))) for _ in range(600)]
    return short + mixed_texts(6, 10_000)


def check_with_spaces(pair, tokenizer):
    tokenizer.add_tokens([AddedToken("<x>", normalized=True)])
    pair(tokenizer).check_ids(texts_with_spaces())


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace(pair, scheme, split):
    step = pre.Metaspace(prepend_scheme=scheme, split=split)
    after_digits = pre.Sequence([pre.Digits(), step])
    for stages in [
        {"pre_tokenizer": step},
        {"pre_tokenizer": after_digits, "normalizer": normalizers.NFC()},
    ]:
        check_with_spaces(pair, variant("metaspace", **stages))


@pytest.mark.parametrize(
    "steps, pre_tokenizer",
    [
        (samples.MARK_SPACES, None),
        (samples.MARK_SPACES[::-1], None),
        (samples.MARK_SPACES, pre.Metaspace(prepend_scheme="first")),
        (samples.MARK_SPACES[1:], pre.Split("▁", "merged_with_previous")),
        ([normalizers.NFKC(), normalizers.Prepend(" "), normalizers.Replace(" ", "▁")], None),
        ([], pre.Metaspace("_")),
    ],
)
def test_other_ways_to_mark_spaces(pair, steps, pre_tokenizer):
    stages = {"normalizer": normalizers.Sequence(steps), "pre_tokenizer": pre_tokenizer}
    check_with_spaces(pair, variant("metaspace", **stages))


def test_metaspace_as_old_files_have_it(pair):
    file = json.loads(source("metaspace"))
    step = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    pair(json.dumps(file | {"pre_tokenizer": step, "decoder": step})).check_ids(texts_with_spaces())


@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": False},
        {"byte_fallback": False, "fuse_unk": False},
        {"byte_fallback": False, "unk_token": None},
        {"ignore_merges": True},
        {},
    ],
)
def test_characters_that_the_vocabulary_lacks(pair, options):
    """With merges that take the tokens which stand in for them, and without some others."""
    file = json.loads(source("metaspace"))
    model = file["model"]
    merges = [["<0x0A>", "a"], ["▁", "<0xF0>"], ["<0xA6>", "<0x80>"], ["<unk>", "a"]]
    for merge in merges:
        model["vocab"]["".join(merge)] = len(model["vocab"])
    model |= options | {"merges": merges + [m for i, m in enumerate(model["merges"]) if i % 5]}
    file["pre_tokenizer"]["split"] = "ignore_merges" in options
    pair(json.dumps(file)).check_ids(texts_with_spaces())


def test_a_megabyte_that_is_one_word(pair):
    """No seam between spaces is safe to cut at, so quadratic time would never end."""
    pair(source("metaspace")).check_ids([" " * 1_000_000])


@pytest.mark.parametrize(
    "steps",
    [
        samples.UNMARK_SPACES,
        [*samples.UNMARK_SPACES, decoders.Strip(" ", left=2)],
        [decoders.ByteFallback(), decoders.Replace("▁", " ")],
        [decoders.ByteFallback(), decoders.Metaspace()],
        [decoders.Metaspace(prepend_scheme="first"), decoders.ByteFallback()],
        [decoders.Metaspace(prepend_scheme="never")],
    ],
)
def test_decoders(pair, steps):
    both = pair(variant("metaspace", decoder=decoders.Sequence(steps)))
    names = [["▁"], ["▁▁"], ["a"], ["<s>"], ["<0x20>"], ["<0x41>"], ["<0xE2>"], ["<0x96>"]]
    names += [["<0xE2>", "<0x96>", "<0x81>"]] * 2
    parts = [[both.peer.token_to_id(name) for name in part] for part in names]
    parts += [[id] for name, id in sorted(both.peer.get_vocab().items()) if "a▁" in name][:2]
    generator = random.Random(8)
    rows = [sum(generator.choices(parts, k=generator.randint(0, 6)), []) for _ in range(1500)]
    both.check_decoding(rows)
