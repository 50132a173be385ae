"""Other ways to run the same requests. Each is a context manager that gives a function from requests to texts.

All stop a sample at its first line break, as Neon does, and keep the shared prefix where they are able to.
"""

import contextlib
import functools
import gc
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx2
import torch
import transformers

from benchmarks.settings import Settings
from neon import UserError
from neon.lm.completion import Request
from neon.lm.local import memory, pretrained
from neon.lm.remote.dialect import NEUTRAL

type Complete = Callable[[list[Request]], list[str]]
type Start = Callable[[], contextlib.AbstractContextManager[Complete]]


def line_ends(tokenizer: Any) -> list[int]:
    texts = tokenizer.backend_tokenizer.decode_batch([[token] for token in range(len(tokenizer))])
    return [tokenizer.eos_token_id, *(token for token, text in enumerate(texts) if "\n" in text)]


def sampling(request: Request, tokenizer: Any, ends: list[int]) -> Any:
    drawn = {"do_sample": True, "top_k": 0, "top_p": request.top_p, "temperature": request.temperature}
    return transformers.GenerationConfig(
        max_new_tokens=request.max_tokens,
        eos_token_id=ends,
        pad_token_id=tokenizer.eos_token_id,
        **(drawn if request.temperature else {"do_sample": False}),
    )


def stock(name: str, dtype: str = "float32") -> tuple[Any, Any, list[int]]:
    model = pretrained.model(name, "AutoModelForCausalLM", dtype=getattr(torch, dtype), device_map=memory.device())
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    return model, tokenizer, line_ends(tokenizer)


@contextlib.contextmanager
def generate(name: str, dtype: str = "float32", batch_size: int = 64) -> Iterator[Complete]:
    model, tokenizer, ends = stock(name, dtype)

    def complete(requests: list[Request]) -> list[str]:
        prompts, texts = [request.prompt.text for request in requests for _ in request.seeds], []
        for start in range(0, len(prompts), batch_size):
            inputs = tokenizer(prompts[start : start + batch_size], padding=True, return_tensors="pt").to(model.device)
            tokens = model.generate(**inputs, generation_config=sampling(requests[0], tokenizer, ends))
            texts += tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return texts

    yield complete


@contextlib.contextmanager
def openvino(python: Path, folder: Path, name: str) -> Iterator[Complete]:
    """Continuous batching with prefix caching, on int8 weights."""
    ends, program = line_ends(pretrained.tokenizer(name)), Path(__file__).with_name("openvino_peer.py")

    def settings(request: Request) -> dict[str, Any]:
        drawn = {"do_sample": True, "top_p": request.top_p, "temperature": request.temperature}
        drawn |= {"num_return_sequences": len(request.seeds)}
        return {"max_new_tokens": request.max_tokens, **(drawn if request.temperature else {})}

    def complete(requests: list[Request]) -> list[str]:
        prompts = [request.prompt.text for request in requests]
        asked = {"prompts": prompts, "settings": list(map(settings, requests)), "ends": ends}
        print(json.dumps(asked), file=peer.stdin, flush=True)
        if not (answer := peer.stdout.readline()):
            raise UserError("OpenVINO GenAI stopped")
        return [*texts for texts in json.loads(answer)]

    peer: Any = subprocess.Popen(
        [python, "-P", program, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    with peer:
        yield complete


@contextlib.contextmanager
def served(*command: str | Path) -> Iterator[str]:
    """Start a server on this machine's loopback, and give its address once it is healthy."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    argv = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(3000):
                with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                if server.poll() is not None:
                    raise UserError(f"{command[0]} could not start")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def over_http(url: str, requests_at_once: int, fields: dict[str, Any], requests: list[Request]) -> list[str]:
    """With `n`, a row's samples share their prompt."""

    def ask(request: Request) -> list[str]:
        sampling = {"n": len(request.seeds), "temperature": request.temperature, "top_p": request.top_p}
        body = {"prompt": request.prompt.text, "max_tokens": request.max_tokens, "stop": ["\n"], **sampling, **fields}
        return [
            choice["text"] for choice in client.post("/completions", json=body).raise_for_status().json()["choices"]
        ]

    with (
        httpx2.Client(base_url=url, timeout=600, limits=httpx2.Limits(max_connections=None)) as client,
        ThreadPoolExecutor(max(1, requests_at_once // len(requests[0].seeds))) as pool,
    ):
        return [*texts for texts in pool.map(ask, requests)]


@contextlib.contextmanager
def llama(gguf: Path, slots: int, name: str) -> Iterator[Complete]:
    """It can forbid the end of turn, but no blank line."""
    no_end = {"logit_bias": {str(pretrained.tokenizer(name).eos_token_id): -100}}
    flags = f"-np {slots} -kvu --cache-ram 0 -fa off -c 8192 -t {torch.get_num_threads()}"
    with served("llama-server", "-m", gguf, *flags.split()) as url:
        yield functools.partial(over_http, url, slots, NEUTRAL | no_end)


@contextlib.contextmanager
def vllm(name: str) -> Iterator[Complete]:
    """In float16, with its prefix cache. It gets the share of the GPU that is free."""
    gc.collect()
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    flags = f"--dtype float16 --generation-config vllm --gpu-memory-utilization {0.9 * free / total:.2f}"
    with served("vllm", "serve", name, *flags.split()) as url:
        yield functools.partial(over_http, url, 2048, {"model": name})


def eight_bit(settings: Settings, slots: int) -> dict[str, Start]:
    """The peers for which there are weights."""
    found: dict[str, Start] = {}
    for gguf in settings.gguf:
        found[f"llama-server, {gguf.name}"] = functools.partial(llama, gguf, slots, settings.model)
    if settings.openvino:
        found["OpenVINO GenAI"] = functools.partial(
            openvino, settings.openvino_python, settings.openvino, settings.model
        )
    return found
