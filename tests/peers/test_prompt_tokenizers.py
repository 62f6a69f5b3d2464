"""T5's and CLIP's tokenizers: files held to `tokenizers`, and folders to transformers."""

import functools
import json
import random
import shutil
from pathlib import Path

import pytest
import tokenizer_samples as samples
from huggingface_hub import snapshot_download
from tiny_tokenizers import write_clip_tokenizer
from tokenizer_pair import Pair, ask, every_character, in_texts, whole_characters
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

T5 = {"t5": "google-t5/t5-small", "flan": "google/flan-t5-small"}
PARTS = [" ", "  ", "\t", "\n", "\r\n", "\x01", "\xa0", "\u200b", "\u3000", "▁", "a", "The", "cat"]
PARTS += ["!", "'S", "12", "é", "E\u0301", "\u0323", "ª", "İ", "ΟΣ", "ﬁ", "ｶﾞ", "🦀", "城", "\u0600"]
PARTS += ["</s>", "<unk>", "<extra_id_7>", "＜unk＞", "</w>", "<|endoftext|>", "<|StartOfText|>"]


@functools.cache
def short_texts():
    generator = random.Random(0)
    return ["".join(generator.choices(PARTS, k=generator.randint(0, 8))) for _ in range(800)]


@functools.cache
def long_texts():
    return samples.mixed_texts(1, 40_000)


def texts():
    return short_texts() + long_texts()


def t5_folder(name):
    try:
        return Path(snapshot_download(T5[name], allow_patterns=["token*.json", "special*.json"]))
    except OSError as error:
        pytest.skip(f"{T5[name]} cannot be fetched: {error}")


@functools.cache
def t5_source(name):
    return (t5_folder(name) / "tokenizer.json").read_text("utf-8")


def small_unigram(byte_tokens=(), **stages):
    """Scores are whole numbers, so many paths tie. Some characters occur only in longer tokens."""
    generator = random.Random(1)
    names = ["<unk>", "", *"▁aTt!1é", "城🦀", "▁a", "▁a", "aa", "▁▁", "at", "ca", "cat", "he", "12"]
    pieces = [(name, -generator.randint(1, 4)) for name in [*names, *byte_tokens]]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=0, byte_fallback=bool(byte_tokens)))
    tokenizer.pre_tokenizer = pre.Metaspace(split=False)
    tokenizer.decoder = decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    return tokenizer


@pytest.fixture
def pair(tool, tmp_path):
    return functools.partial(Pair, tool("tokenize"), tmp_path)


@pytest.fixture(scope="module")
def clip_folder(tmp_path_factory):
    """With vocab.json and merges.txt, whose merges are learned from the texts."""
    folder = tmp_path_factory.mktemp("clip")
    learner = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    learner.normalizer = normalizers.Lowercase()
    learner.pre_tokenizer = pre.Sequence([pre.Whitespace(), pre.ByteLevel(add_prefix_space=False)])
    trainer = trainers.BpeTrainer(vocab_size=1500, end_of_word_suffix="</w>", show_progress=False)
    learner.train_from_iterator(texts(), trainer)
    write_clip_tokenizer(folder, json.loads(learner.to_str())["model"]["merges"])
    return folder


# --- Files ---


@pytest.mark.parametrize("name", T5)
def test_t5_files(pair, name):
    both = pair(t5_source(name))
    both.check_ids(texts(), special=True)
    both.check_decoding([encoding.ids for encoding in both.peer.encode_batch_fast(texts())])


def test_long_runs(pair):
    runs = ["a" * 100_000, *(unit * 20_000 + "x" for unit in (" ", ".", "\x01", "🦀", "\u0301"))]
    pair(t5_source("flan")).check_ids(runs)


def test_ranges_of_unigram(pair):
    both = pair(small_unigram(normalizer=normalizers.Lowercase()))
    answers = both.ask({"text": text, "ranges": True} for text in texts())
    encodings = both.peer.encode_batch(texts())
    for text, answer, encoding in zip(texts(), answers, encodings, strict=True):
        assert whole_characters(text, answer["ranges"]) == encoding.offsets


@pytest.mark.parametrize("byte_count", [0, 200, 256])
def test_ties_and_unknown_characters(pair, byte_count):
    both = pair(small_unigram(samples.BYTE_TOKENS[:byte_count]))
    both.check_ids(texts())
    both.check_decoding([encoding.ids for encoding in both.peer.encode_batch_fast(texts())])


def spelling_bytes(normalizer):
    """A tokenizer whose ids show every byte of the normalized text."""
    return small_unigram(samples.BYTE_TOKENS, normalizer=normalizer, pre_tokenizer=None)


def test_charsmap_on_every_character(pair):
    """An accent is composed with its letter only if no third character joins their grapheme."""
    characters = (character for character in every_character() if character < "\U00020000")
    words = [f"e\u0301{character}e\u0301 " for character in characters]
    words += [f"ª{chr(mark)} " for mark in range(0x300, 0x1000)]  # such a mark is lost
    normalizer = Tokenizer.from_str(t5_source("t5")).normalizer
    pair(spelling_bytes(normalizer)).check_ids(in_texts(words))


def test_lowercase_of_every_character(pair):
    pair(spelling_bytes(normalizers.Lowercase())).check_ids(in_texts(every_character()))


@pytest.mark.parametrize(
    "steps",
    [
        [normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")],
        [normalizers.Replace(Regex(r"\p{L}"), ""), normalizers.Strip(), *samples.MARK_SPACES],
        [normalizers.NFKD(), normalizers.Strip(right=False), normalizers.Lowercase()],
    ],
)
def test_sequences_of_normalizers(pair, steps):
    pair(spelling_bytes(normalizers.Sequence(steps))).check_ids(texts())


def test_clip_file(pair, clip_folder):
    both = pair(AutoTokenizer.from_pretrained(clip_folder).backend_tokenizer)
    both.check_ids([*texts(), "a" * 100_000], special=True)


# --- Folders ---


def check_folder(tool, folder):
    peer = AutoTokenizer.from_pretrained(folder)
    long_prompts = [text.replace("\0", "") for text in long_texts()]
    for prompts, length in ((short_texts(), 12), (long_prompts, 512)):
        answers = ask(tool("tokenize"), folder, ({"text": t, "length": length} for t in prompts))
        fitted = peer(prompts, padding="max_length", max_length=length, truncation=True).input_ids
        counts = map(len, peer(prompts, verbose=False).input_ids)
        for text, answer, ids, count in zip(prompts, answers, fitted, counts, strict=True):
            assert answer["ids"] == ids, ascii(text)
            assert (answer["count"], answer["was_cut"]) == (min(count, length), count > length)
    return peer


@pytest.mark.parametrize("name", T5)
def test_t5_folders(tool, tmp_path, name):
    peer = check_folder(tool, t5_folder(name))
    if name == "flan":
        peer.save_pretrained(tmp_path)
        check_folder(tool, tmp_path)


def test_clip_folders(tool, tmp_path, clip_folder):
    check_folder(tool, clip_folder).save_pretrained(tmp_path)
    assert not (tmp_path / "vocab.json").exists()
    check_folder(tool, tmp_path)


def edit_config(folder, **keys):
    path = folder / "tokenizer_config.json"
    config = json.loads(path.read_text("utf-8")) | keys
    path.write_text(json.dumps({key: value for key, value in config.items() if value is not None}))


@pytest.fixture
def folder(tmp_path, clip_folder):
    return shutil.copytree(clip_folder, tmp_path / "tokenizer")


def test_tokens_of_the_older_files(tool, folder):
    """OpenCLIP pads with "!", which is then cut out of the text as a special token."""
    edit_config(folder, added_tokens_decoder=None)
    size = len(json.loads((folder / "vocab.json").read_text("utf-8")))
    (folder / "added_tokens.json").write_text(json.dumps({"the cat": size + 1, "城a": size}))
    end = {"content": "<|endoftext|>", "normalized": True, "lstrip": True}
    (folder / "special_tokens_map.json").write_text(
        json.dumps({"pad_token": "!", "eos_token": end})
    )
    check_folder(tool, folder)


def test_merges_may_end_in_spaces_and_carriage_returns(tool, folder, clip_folder):
    merges = folder / "merges.txt"
    merges.write_bytes(merges.read_bytes().replace(b"\n", b" \r\n"))
    requests = [{"text": text, "length": 12} for text in short_texts()]
    assert ask(tool("tokenize"), folder, requests) == ask(tool("tokenize"), clip_folder, requests)


def write(name, text):
    return lambda folder: (folder / name).write_text(text)


def configure(**keys):
    return lambda folder: edit_config(folder, **keys)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "merges.txt").unlink(), "merges.txt: cannot read"),
        (write("merges.txt", "#version: 0.2\nabc\n"), "merges.txt: line 2: expected two tokens"),
        (write("merges.txt", "qq zz\n"), 'merges.txt: line 1: "qqzz" is not in vocab.json'),
        (write("merges.txt", ""), "merges.txt: has no merges"),
        (configure(tokenizer_class="BertTokenizer"), '"BertTokenizer" is not supported'),
        (configure(tokenizer_class="T5Tokenizer"), "tokenizer.json: cannot read"),
        (configure(padding_side="left"), '"padding_side": "left" is not supported'),
        (configure(pad_token=3), '"pad_token": expected a token'),
        (configure(added_tokens_decoder={"x": {}}), 'added_tokens_decoder: "x" is not an id'),
        (configure(added_tokens_decoder={"0": {"content": "<x>"}}), "both have the id 0"),
        (configure(), "a length of 1 has no room for the 2 special tokens"),
    ],
)
def test_refusals(tool, folder, damage, message):
    damage(folder)
    assert message in tool("tokenize")(folder, stdin='{"text": "", "length": 1}', expect=2).stderr
