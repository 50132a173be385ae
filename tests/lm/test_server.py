"""Both phases against a mock server that misbehaves, and against a real one."""

import json
import math
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import meta, read

from benchmarks.peers import served
from neon import UserError
from neon.lm.backend import ModelSettings, open_backend, scores_from
from neon.lm.backends import server
from neon.lm.completion import Completion

KEY = "sk-not-a-real-key"


def answer(text, **choice):
    return 200, {"choices": [{"index": 0, "text": text, "finish_reason": "stop", **choice}]}


@pytest.fixture
def mock(monkeypatch):
    """Gives the answers in `script`, and then the last one again and again. None drops the line."""

    class Handler(BaseHTTPRequestHandler):
        def send(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.send(200, {"data": [{"id": httpd.model}]})

        def do_POST(self):
            httpd.seen.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            httpd.authorization = self.headers["Authorization"]
            if reply := httpd.script.pop(0) if len(httpd.script) > 1 else httpd.script[0]:
                self.send(*(reply(request) if callable(reply) else reply))

        def log_message(self, *_):
            pass

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(server, "RETRIES", 2)
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.seen, httpd.script, httpd.model = [], [answer(" Apples are solid.\nMore")], "served"
    httpd.flags = ["--text", "He drinks apple.", "--server", f"http://127.0.0.1:{httpd.server_port}"]
    httpd.explain = ["phase2_explain", *httpd.flags, "--preset", "paper", "-n", 0]
    threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.mark.parametrize("fault", [(429, {}), (500, {}), None, answer(""), (400, {"error": "unknown field top_k"})])
def test_faults_that_another_try_can_mend(mock, cli, fault):
    mock.script.insert(0, fault)
    assert cli.rows(*mock.explain)[0]["explanation"] == "Apples are solid."
    assert len(mock.seen) == 2


@pytest.mark.parametrize(
    ("fault", "tries", "words"),
    [
        ((400, {"error": f"too long for {KEY}"}), 1, "too long for [key]"),
        ((429, {"error": "slow down"}), 3, "slow down"),
        ((500, {"error": "on fire"}), 3, "on fire"),
        (None, 3, "Connection error"),
        ((200, {"choices": []}), 1, "asked for one choice"),
        ((200, {"error": "quota"}), 1, "quota"),
    ],
)
def test_lasting_faults_are_errors_and_never_answers(mock, cli, tmp_path, fault, tries, words):
    mock.script, output = [fault], tmp_path / "out.jsonl"
    assert words in cli.error(*mock.explain, "-o", output)
    assert (len(mock.seen), output.exists()) == (tries, False)
    mock.script = [answer("Fine.")]
    cli(*mock.explain, "-o", output)
    assert read(output)[0]["explanation"] == "Fine."


def test_the_key_is_sent_and_stored_nowhere(mock, cli, tmp_path):
    cli(*mock.explain, "-o", tmp_path / "out.jsonl")
    assert mock.authorization == f"Bearer {KEY}"
    assert not any(KEY in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def test_another_model_at_the_same_address_is_asked_again(mock, cli, tmp_path):
    for mock.model in ("first", "first", "second"):
        cli(*mock.explain, "-o", tmp_path / "out.jsonl")
    assert [request["model"] for request in mock.seen] == ["first", "second"]
    assert meta(tmp_path / "out.jsonl")["model"]["name"] == "second"


def test_samples_are_ranked_by_the_servers_log_probabilities(mock, cli):
    mock.script = [lambda request: answer(str(request["seed"]), logprobs={"token_logprobs": [-request["seed"]]})]
    [row] = cli.rows("phase1_generate", *mock.flags, "--preset", "paper")
    assert row["instantiations"] == sorted({str(request["seed"]) for request in mock.seen}, key=int)
    assert {(r["temperature"], r["top_p"], r["top_k"], r["max_tokens"]) for r in mock.seen} == {(1.0, 0.9, -1, 25)}


def test_the_next_example_is_not_an_answer(mock, cli):
    mock.script = [answer("\nIncorrect statement: Fish knit."), answer(" He drinks tea.")]
    assert cli.rows("phase1_generate", *mock.flags, "--preset", "paper", "-n", 1)[0]["instantiations"] == [
        "He drinks tea."
    ]


def test_a_server_that_cannot_forbid_an_empty_answer_is_given_a_first_word(mock, cli):
    mock.script = [lambda request: answer(" fruit is solid." if request["prompt"].endswith(": The") else "")]
    assert cli.rows(*mock.explain)[0]["explanation"] == "The fruit is solid."


def test_special_tokens_stay_text(mock, cli):
    cli(*mock.explain, "--text", "a </s> <|im_end|> b")
    assert any(request["prompt"].startswith("a <\u200b/s> <\u200b|im_end|> b") for request in mock.seen)


@pytest.mark.downloads
def test_both_phases_on_a_real_server(cli, tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with served(Path(sys.executable).with_name("transformers"), "serve", model, "--dtype", "float32") as url:
        for preset in ([], ["--preset", "paper"]):
            flags = ["--server", url, "--model", model, "--shots", 3, "-n", 3, *preset]
            cli("phase1_generate", "--text", "He drinks sand.", *flags, "-o", tmp_path / "hints.jsonl")
            [row] = cli.rows("phase2_explain", tmp_path / "hints.jsonl", *flags)
            assert row["instantiations"]
            assert all(row["instantiations"])
            assert len(row["explanation"].split()) > 1 if preset else "seems_true" in row


@pytest.mark.parametrize("url", ["localhost:8000", "http://localhost:PORT", "http://[", "http://me:key@localhost", ""])
def test_a_mistyped_address_is_refused_unused(url):
    with pytest.raises(UserError, match="must be a URL"):
        open_backend(ModelSettings(server=url))


def test_a_slash_after_the_address_asks_nothing_again(mock, cli, tmp_path):
    for ending in ("", "/", "/v1/"):
        cli(*mock.explain, "--server", mock.flags[-1] + ending, "-o", tmp_path / "out.jsonl")
    assert len(mock.seen) == 1


def test_one_written_token_scores_every_answer():
    yes, no = scores_from(Completion("No", math.log(0.8)), [" yes", " no"])
    assert (math.exp(yes), math.exp(no)) == pytest.approx((0.2, 0.8))
    assert scores_from(Completion("no", None), [" yes", " no"]) == [-math.inf, 0]
    assert len(set(scores_from(Completion("Maybe", -0.1), [" yes", " no"]))) == 1
