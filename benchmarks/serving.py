"""How busy the default recipe keeps a server: a mock on this machine, which takes 200 ms a request."""

import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.commands import measure
from benchmarks.settings import Settings
from benchmarks.tables import table

ROWS, DELAY = 1000, 0.2


class Mock(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.prompts: list[str] = []


class Handler(BaseHTTPRequestHandler):
    """It denies every statement, and believes nine in ten of its own sentences."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Mock

    def send(self, body: object) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(content := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self) -> None:
        self.send({"data": [{"id": "mock"}]})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.prompts.append(body["prompt"])
        sentence, label = f"\n{body['prompt']}".split("\n")[-2:]
        believed = "Surely" in sentence and len(sentence) % 10
        own = f"Surely {'x' * (body['seed'] % 7)} {sentence.partition(': ')[2]}"
        time.sleep(DELAY)
        self.send({"choices": [{"text": ("yes" if believed else "no") if label == "Answer:" else own}]})

    def log_message(self, *_: object) -> None:
        pass


def run(settings: Settings) -> None:
    rows, concurrency = settings.rows(ROWS), 32
    with Mock() as mock, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        Path(folder, "rows.jsonl").write_bytes((settings.data / "comve/test.jsonl").read_bytes())
        flags = f"--limit {rows} --concurrency {concurrency} --server http://127.0.0.1:{mock.server_port}"
        seconds = float(measure(f"explain.py rows.jsonl {flags} -o out.jsonl", Path(folder)).split()[0])
        mock.shutdown()
    share = len(mock.prompts) * DELAY / concurrency / seconds
    header = ["Rows", "Requests", "Seconds", f"Of what {concurrency} at once allow"]
    table("The default recipe through a server", header, [[rows, len(mock.prompts), seconds, f"{share:.0%}"]])
