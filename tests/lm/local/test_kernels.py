"""The CPU's kernels against float32, and a row's bits against its neighbours."""

import functools
import os
import random
import subprocess
import sys

import pytest
import torch
import transformers as tf
from conftest import EXAMPLES, ROOT, SHAPE, make_tokenizer, meta, read, write
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.precision import AVX2
from neon.lm.completion import Prompt, Request
from neon.lm.local import attention, avx2, converted, decoder, encoders, int8, kernels, loops, memory, onednn, stored
from neon.lm.local.build import Build
from neon.lm.local.model import LocalModel

pytestmark = pytest.mark.skipif(not kernels.available(), reason="needs an x86 CPU with AVX2")
SHARED = "Incorrect statement: He drinks apple.\nCorrect statement: He drinks milk.\nIncorrect statement:"
STATEMENTS = [row["statement"] for name in ("test", "train") for row in read(EXAMPLES / f"comve/{name}.jsonl")]
REQUESTS = [Request(Prompt(f"{SHARED} {text}", SHARED), 8, (None, 1)) for text in [*STATEMENTS, "So long. " * 30]]


def error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [1e-5, 1.0])
@pytest.mark.parametrize("layer", [kernels.PackedLinear, kernels.WideningLinear])
def test_packed_and_widening_layers_compute_in_float32(dtype, scale, layer, monkeypatch):
    monkeypatch.setattr(kernels.WideningLinear, "ROOM", torch.empty(1200))  # three pieces, the last one shorter
    torch.manual_seed(0)
    weight, bias, x = (torch.randn(50, 70) * scale).to(dtype), torch.randn(50) * scale, torch.randn(2, 9, 70)
    expected = torch.nn.functional.linear(x, weight.float(), bias)
    torch.testing.assert_close(layer(weight, bias)(x), expected, rtol=0, atol=1e-5 * scale + 5e-7)


@given(st.sampled_from([64, 96, 1024, 1100]), st.integers(1, 70), st.integers(1, 40))
def test_8_bits_are_within_three_percent_though_inputs_have_outliers(inputs, outputs, tokens):
    torch.manual_seed(0)
    weight, x = torch.randn(outputs + 32, inputs).bfloat16(), torch.randn(tokens, inputs)
    x[:, 5] *= 100 if inputs % 64 == 0 else 1
    bias = torch.randn(len(weight))
    expected = torch.nn.functional.linear(x, weight.float(), bias)
    assert error(int8.Int8Linear(int8.pack(weight), bias)(x), expected) < 0.03


@pytest.mark.parametrize("kernel", [avx2, onednn])
@given(st.sampled_from([64, 96, 1100]), st.integers(8, 70), st.sampled_from([1, 2, 7, 129, 300]))
def test_each_kernel_gives_the_products_of_whole_numbers(kernel, inputs, outputs, tokens):
    torch.manual_seed(0)
    weights, x = torch.randint(-32, 33, (outputs, inputs)), torch.randint(-127, 128, (tokens, inputs))
    weight_scales, scales = 2.0 ** torch.randint(4, [outputs]), 2.0 ** torch.randint(4, [tokens, 1])
    product = kernel.Product(kernel.pack(weights.to(torch.uint8)), weight_scales)
    assert torch.equal(product((x + kernel.ZERO).to(torch.uint8), scales), x @ weights.T * weight_scales * scales)


def test_no_input_overflows_the_avx2_kernel(monkeypatch):
    """The worst input for an output has the signs of its weights. The worst weights are all of one size once turned."""
    monkeypatch.setattr(onednn, "is_exact", lambda: False)
    torch.manual_seed(0)
    weights = torch.cat([torch.eye(64), torch.randn(400, 64)])
    assert avx2.may_overflow(int8.quantize(weights, avx2.LARGEST)[0])[:64].all()
    integers = int8.quantize_weights(weights)[0].view(torch.int8)
    worst = torch.cat([integers.sign(), -integers.sign()]) * 127
    found = avx2.Product(avx2.pack(integers), torch.ones(len(weights)))(worst, torch.ones(len(worst), 1))
    assert torch.equal(found.long(), worst.long() @ integers.long().T)
    assert integers[64:].abs().amax(1).median() == avx2.LARGEST


def test_turning_keeps_the_small_inputs_beside_an_outlier():
    torch.manual_seed(0)
    weight, x = torch.randn(64, 1024), torch.randn(8, 1024)
    weight[:, 5], x[:, 5] = 0, 40  # one scale for all, without turning, gives an error of 9%
    assert error(int8.Int8Linear(int8.pack(weight), None)(x), x @ weight.T) < 0.04


def test_zeros_stay_zeros_and_nan_stays_nan():
    layer = int8.Int8Linear(int8.pack(torch.randn(8, 64)), None)
    zeros, broken = layer(torch.stack([torch.zeros(64), torch.full([64], torch.nan)]))
    assert (zeros.abs().max(), broken.isnan().all()) == (0, True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("how", [{"quantize": "8bit"}, {"dtype": "bfloat16"}], ids=["int8", "bfloat16"])
@pytest.mark.parametrize("kind", ["wide", "opt", "gpt2"])
@pytest.mark.cpu
def test_a_rows_bits_do_not_depend_on_its_neighbours(tiny, kind, how, threads, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    local, rng = LocalModel(Build(tiny(kind), **how)), random.Random(0)
    if local.precision.startswith("float32"):
        pytest.skip("this CPU has no bfloat16, so nothing is rounded")
    together = local.complete(REQUESTS)
    for count in (1, 2, 7):
        some = rng.sample(range(len(REQUESTS)), count)
        assert local.complete([REQUESTS[i] for i in some]) == [together[i] for i in some]


@pytest.mark.cpu
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_batch_reuses_the_memory_of_the_last_and_reads_nothing_that_it_left(tiny, kind):
    local = LocalModel(Build(tiny(kind), "8bit"))
    first = local.complete(REQUESTS)
    left = local.spare[0]
    for layer in local.spare.values():
        layer.numpy().fill(torch.nan)
    assert local.complete(REQUESTS) == first
    assert local.spare[0] is left


@pytest.mark.parametrize("kind", ["wide", "opt-projected", "gpt2", "smollm3", "qwen2", "gemma"])
@pytest.mark.parametrize("how", [{"quantize": "8bit"}, {"dtype": "bfloat16"}], ids=["int8", "bfloat16"])
def test_a_model_in_few_bits_scores_nearly_as_in_float32(tiny, kind, how):
    queries = [(Prompt(SHARED), [f" {text}" for text in STATEMENTS[:8]])]
    exact, fast = (LocalModel(Build(tiny(kind), **each)).score(queries)[0] for each in ({}, how))
    exact, fast = (torch.tensor([logprob for text in each for logprob in text]) for each in (exact, fast))
    assert (fast - exact).std() < 0.15 * exact.std()


@pytest.mark.slow
@pytest.mark.cpu
@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "AVX2", reason="the other tests have just run on AVX2")
def test_all_of_this_holds_on_avx2():
    picked = ["-k", "not holds_on_avx2 and not bfloat16 and not opt and not gpt2", "-p", "no:cacheprovider"]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", __file__, *picked], cwd=ROOT, env=os.environ | AVX2, check=True
    )


@pytest.mark.cpu
def test_a_cpu_without_the_kernels_gives_float32s_text(tiny, monkeypatch):
    expected = LocalModel(Build(tiny("llama"))).complete(REQUESTS[:4])
    monkeypatch.setattr(kernels, "available", lambda: False)
    monkeypatch.setattr(kernels, "onednn_linear", None)
    local = LocalModel(Build(tiny("llama"), "8bit"))
    assert [[c.text for c in each] for each in local.complete(REQUESTS[:4])] == [[c.text for c in e] for e in expected]
    assert local.precision == "float32 on cpu"


@pytest.mark.cpu
def test_converted_weights_are_kept_and_a_damaged_copy_is_made_again(tiny, tmp_path, monkeypatch):
    def answers():
        return LocalModel(Build(tiny("llama"), "8bit")).complete(REQUESTS[:3])

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected, convert, conversions = answers(), converted.convert, []
    monkeypatch.setattr(converted, "convert", lambda *arguments: conversions.append(1) or convert(*arguments))
    assert (answers(), len(conversions)) == (expected, 0)
    [path] = tmp_path.glob("neon/weights/*.pt")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2] + b"\x7f" * 100 + whole[len(whole) // 2 + 100 :])
    assert (answers(), len(conversions)) == (expected, 1)

    monkeypatch.setattr(stored, "WEIGHTS", stored.Shelf("weights", 1))
    LocalModel(Build(tiny("qwen2"), "8bit")).complete(REQUESTS[:1])
    assert len({path.name.split(".")[0] for path in (tmp_path / "neon/weights").glob("*.*")}) == 1
    monkeypatch.setenv("XDG_CACHE_HOME", str(ROOT / "LICENSE"))  # no folder can be made there
    assert answers() == expected


def test_the_recipe_picks_the_precision_and_the_provenance_names_it(cli, tiny, tmp_path):
    def ran(*flags):
        argv = ["--text", "Fish knit.", "--model", tiny("llama"), "--shots", 1, "--device", "cpu"]
        cli("phase1_generate", *argv, *flags, "-o", tmp_path / "out.jsonl")
        return meta(tmp_path / "out.jsonl")["precision"][0].split()[0]

    assert [ran(), ran("--quantize", "none"), ran("--dtype", "float32")] == ["int8", "float32", "float32"]
    assert [ran("--preset", "paper"), ran("--preset", "paper", "--quantize", "8bit")] == ["float32", "int8"]
    assert ran("--dtype", "bfloat16") == ("bfloat16" if kernels.has("avx512_bf16", "amx_bf16") else "float32")
    assert "dtype was float32 and is bfloat16" in cli.stderr
    if not torch.cuda.is_available():
        assert "finds no CUDA GPU" in cli.error("explain", "--text", "a", "--model", tiny("llama"), "--device", "cuda")


@pytest.mark.parametrize("width", [16, 10])  # CUDA has no kernel for the second
@pytest.mark.parametrize("keys", [1, 9, 16, 70])
def test_attention_in_16_bits_keeps_large_scores_in_float32(width, keys):
    torch.manual_seed(0)
    with memory.device():
        query, key, value = (torch.randn(3, 2, count, width).bfloat16() for count in (5, keys, keys))
        sees = torch.rand(3, 1, 5, keys) < 0.5
    sees[..., 0] = True
    query[..., 0], key[..., 0] = 30, 30  # every score is near 900, where bfloat16 counts in fours
    scores = (query.double() @ key.double().mT).where(sees, -torch.inf)
    values, masses = attention.fused(query, key, value, attention.mask(sees, query.dtype))
    assert error(values, scores.softmax(-1) @ value.double()) < 0.01
    assert (masses - scores.logsumexp(-1)).abs().max() < 0.01


@pytest.mark.parametrize("kind", ["llama", "smollm3", "qwen2", "mistral", "qwen3", "gemma", "olmo2", "phi3", "sliding"])
@pytest.mark.cpu
def test_the_decoder_stands_in_only_for_the_models_whose_logits_it_gives(tiny, kind):
    network = LocalModel(Build(tiny(kind), "8bit")).network
    assert isinstance(network, decoder.Decoder) == (kind in ("llama", "smollm3", "qwen2", "mistral"))


@pytest.mark.slow
@pytest.mark.cpu
def test_a_second_run_gives_the_bits_of_the_one_that_compiled_and_imports_no_transformers(tiny, tmp_path):
    run = f"""
import sys
from neon.lm.completion import Prompt
from neon.lm.local.model import local_model
print(local_model({tiny("wide")!r}, "8bit", None, None).score([(Prompt({SHARED!r}, "Incorrect"), {STATEMENTS!r})]))
print("transformers" in sys.modules)"""
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", run], cwd=ROOT, env=fresh) for _ in range(2))
    assert second == first.replace(b"True", b"False") != first


def test_the_gate_is_torchs_from_far_below_zero_to_far_above():
    both = torch.cat([torch.linspace(-200, 200, 4001), torch.full([4001], 3.0)])[None]
    loops.gate(both.numpy(), (found := torch.empty(1, 4001)).numpy())
    torch.testing.assert_close(found, 3 * torch.nn.functional.silu(both[:, :4001]), rtol=1e-5, atol=1e-20)


@pytest.mark.cpu
def test_cgmh_and_the_classifier_run_in_8_bits_unless_told_otherwise(cli, tiny, tmp_path):
    flags = ["--mlm", tiny("roberta"), "--lm", tiny("gpt2"), "--steps", 2, "--chains", 1]
    cli("cgmh", "--text", "A horse is a cow.", *flags, "-o", hints := tmp_path / "hints.jsonl")
    assert meta(hints)["precision"][0].startswith("int8")
    cli("cgmh", "--text", "A horse is a cow.", *flags, "--preset", "paper", "-o", hints)
    assert meta(hints)["precision"] == ["float32 on cpu"]
    cli(
        "finetune_classifier", "train", EXAMPLES / "comve/train.jsonl", "--model", tiny("roberta"), "-o", tmp_path / "c"
    )
    write(hints, [{"statement": "A horse is a cow.", "instantiations": STATEMENTS[:9]}])
    argv = ["finetune_classifier", "score", hints, "--classifier", tmp_path / "c"]
    [exact], [fast] = cli.rows(*argv, "--quantize", "none"), cli.rows(*argv)
    assert fast["correctness"] == pytest.approx(exact["correctness"], abs=0.02)
    assert fast["correctness"] != exact["correctness"]


@pytest.mark.cpu
def test_a_questions_bits_do_not_depend_on_the_others_of_its_group(tiny):
    local, prompts = LocalModel(Build(tiny("wide"), "8bit")), [request.prompt for request in REQUESTS]
    [together] = local.score_answers([prompts], [" yes", " no"])
    assert [alone for [alone] in local.score_answers([[prompt] for prompt in prompts], [" yes", " no"])] == together


@pytest.mark.cpu
def test_in_8_bits_an_encoder_gives_a_text_the_same_bits_beside_any_others(cli, tiny, tmp_path):
    cli("finetune_classifier", "train", EXAMPLES / "comve/train.jsonl", "--model", tiny("roberta"), "-o", tmp_path)
    texts = [[" ".join(["fish", "swim", "in", "milk", "today"] * 9)[:length]] for length in range(9, 200, 11)] * 2
    together = encoders.classify(str(tmp_path), texts, 128, "8bit")
    assert torch.equal(together, torch.cat([encoders.classify(str(tmp_path), [text], 128, "8bit") for text in texts]))


@pytest.mark.parametrize("characters", [2, 12, 200])
def test_deberta_gives_its_own_logits_with_only_the_distances_in_reach(tmp_path, characters):
    torch.manual_seed(0)
    positions = {
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": True,
    }
    config = tf.DebertaV2Config(
        **SHAPE, **positions, intermediate_size=64, pooler_hidden_size=64, initializer_range=0.3
    )
    stock, tokenizer = tf.DebertaV2ForSequenceClassification(config).eval(), make_tokenizer("<s> $A </s>")
    stock.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    texts = [("Fish swim in milk today. " * 9)[start : start + characters] for start in range(4)]
    expected = torch.cat([stock(**tokenizer(text, return_tensors="pt")).logits for text in texts])
    torch.testing.assert_close(
        encoders.classify(str(tmp_path), [[text] for text in texts], 256), expected, atol=1e-4, rtol=0
    )
