"""Test and time the CUDA path on an OPT with random weights, beside `generate` and any vLLM on PATH. Downloads nothing.

    make gpu-check
    make gpu-check GPU_CHECK='--size tiny --allow-cpu'    # a rehearsal where there is no GPU

A random model never ends its line, and its samples share no tokens, so the times are the token tree's worst case.
"""

import functools
import random
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

lazy import tokenizers
lazy import torch
lazy import transformers

import finetune_classifier
import neon
from neon import UserError
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.prompting.prompter import DEMOS, PROMPTS
from neon.running import cli, flags
from neon.settings import BaseSettings, option
lazy from benchmarks import generation, peers
lazy from neon.lm.local import memory
lazy from neon.lm.local.build import Build, Loaded
lazy from neon.lm.local.model import LocalModel

SIZES = {
    "tiny": (64, 2, 4),
    "125m": (768, 12, 12),
    "1.3b": (2048, 24, 32),
    "6.7b": (4096, 32, 32),
}  # width, layers, heads
TOLERANCE = {
    "float32": 0.01,
    "float16": 0.1,
    "bfloat16": 0.5,
    "8bit": 0.5,
    "4bit": 1.5,
}  # in a token's log-probability, on average


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    size: Literal["tiny", "125m", "1.3b", "6.7b"] = option("1.3b", "The size of the random OPT.")
    rows: int = option(256, "How many rows to time.", within=(4, 10**6))
    allow_cpu: bool = option(False, "Run even without a GPU.")


def save_random_opt(size: str, folder: Path) -> None:
    trained = tokenizers.ByteLevelBPETokenizer()
    texts = [path.read_text(encoding="utf-8") for path in sorted(PROMPTS.rglob("*.*"))]
    trained.train_from_iterator(texts, min_frequency=1, special_tokens=["<s>", "<pad>", "</s>"], show_progress=False)
    trained.add_tokens([f" word{i}" for i in range(50_272 - trained.get_vocab_size())])
    trained.save(str(folder / "tokenizer.json"))
    transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), eos_token="</s>"
    ).save_pretrained(folder)
    width, layers, heads = SIZES[size]
    transformers.set_seed(0)
    config = transformers.OPTConfig(
        hidden_size=width, ffn_dim=4 * width, num_hidden_layers=layers, num_attention_heads=heads
    )
    with memory.device():  # a CPU would take minutes to draw the weights
        transformers.AutoModelForCausalLM.from_config(config, dtype="float16").save_pretrained(folder)


def check(name: str, requests: list[Any]) -> None:
    """Every way of loading must give the log-probabilities of the stock model in float32."""
    queries = [(request.prompt, [" The boy is riding a scooter.", " The boy is asleep."]) for request in requests]
    plain = LocalModel(Build(name))
    plain.packed = Loaded(None, peers.stock(name)[0], "float32")
    expected = [
        logprob
        for prompt, texts in queries
        for text in texts
        for logprob in plain.read_plainly(plain.encode(prompt.text), plain.encode(text))
    ]
    del plain
    ways: dict[str, dict[str, Any]] = {dtype: {"dtype": dtype} for dtype in ("float32", "float16", "bfloat16")}
    ways |= {bits: {"quantize": bits} for bits in ("8bit", "4bit")}
    if len(memory.gpus()) > 1:
        ways["float16 over all GPUs"] = {"device_map": "balanced"}
    for way, options in ways.items():
        model = LocalModel(Build(name, **options))
        found = [logprob for query in model.score(queries) for tokens in query for logprob in tokens]
        gap = sum(abs(one - other) for one, other in zip(found, expected, strict=True)) / len(found)
        answered = all(completion.text for each in model.complete(requests) for completion in each)
        print(f"{way}: {model.precision}, log-probabilities differ by {gap:.5f}", flush=True)
        if not (answered and gap <= TOLERANCE[way.split()[0]]):
            raise UserError(f"the check failed for {way}")
        del model


def check_scripts(name: str, rows: list[Row]) -> None:
    """The default recipe, and a classifier that starts from the same model, as their commands run them."""
    explained = neon.explain(rows, model=name)
    judged = [row for row in explained if row["p_true"] is not None]
    if len(explained) != len(rows) or not all(0 <= row["p_true"] <= 1 for row in judged):
        raise UserError("the check failed for the default recipe")
    print(f"default recipe: {len(explained)} rows", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        base, trained = Path(folder, "base"), Path(folder, "classifier")
        base.mkdir()
        save_random_opt("tiny", base)
        pairs = ["train", PROMPTS / DEMOS, "--dev", PROMPTS / DEMOS, "--model", base, "-o", trained]
        finetune_classifier.main([*pairs, "--epochs", 30, "--learning-rate", 1e-3, "--frozen", 0])
        accuracy = finetune_classifier.read_record(trained)["dev"]["pair_accuracy"]
    print(f"classifier: {accuracy}% of the pairs that it was trained on", flush=True)
    if accuracy < 90:
        raise UserError("the check failed for the classifier")


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))

    if not (gpu := torch.cuda.is_available()) and not settings.allow_cpu:
        raise UserError("torch finds no CUDA GPU; to rehearse on the CPU, use --size tiny --allow-cpu")
    words, rng = [*row["statement"].split() for row in read_rows(PROMPTS / DEMOS)], random.Random(0)
    rows = [{"statement": " ".join(rng.sample(words, rng.randint(5, 11)))} for _ in range(settings.rows + 1)]
    requests, dtype = generation.phase1(rows, PROMPTS / DEMOS), "float16" if gpu else "float32"
    with tempfile.TemporaryDirectory() as name:
        save_random_opt(settings.size, Path(name))
        check(name, requests[:4])
        check_scripts(name, rows[:4])
        engines: dict[str, tuple[peers.Start, int]] = {
            "Neon": (functools.partial(generation.neon, Build(name, dtype=dtype)), settings.rows),
            "transformers generate": (functools.partial(peers.generate, name, dtype, 80), min(settings.rows, 64)),
        }
        if gpu and shutil.which("vllm"):
            engines["vLLM"] = functools.partial(peers.vllm, name), settings.rows
        title = f"Phase I, random OPT-{settings.size}, {dtype}, {torch.cuda.get_device_name() if gpu else 'CPU'}"
        generation.compare(title, name, engines, requests)


if __name__ == "__main__":
    main()
