"""Reading 100,000 rows in each format, and the page of two runs of 10,000. The rows are ComVE's, made distinct."""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

lazy from playwright.sync_api import sync_playwright

from benchmarks.commands import ROOT, measure
from benchmarks.settings import Settings
from benchmarks.tables import table
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.data.writing import write_file

ROWS, PAGE_ROWS = 100_000, 10_000
ENDINGS = ("jsonl", "jsonl.gz", "json", "csv", "txt", "parquet", "xlsx")
READ = """
import sys, time; from pathlib import Path; from neon.data.reading import read_rows
start = time.perf_counter(); read_rows(Path(sys.argv[1]))
peak = next(line.split()[1] for line in open("/proc/self/status") if "HWM" in line)
print(f"{time.perf_counter() - start:.1f}", peak)
"""
FILTER = """([id, value]) => {
    const control = document.getElementById(id), start = performance.now();
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    return document.body.offsetHeight && (performance.now() - start) / 1000;
}"""


def many_rows(settings: Settings, count: int) -> list[Row]:
    rows = itertools.islice(itertools.cycle(read_rows(settings.data / "comve/train.jsonl")), count)
    return [row | {"id": i, "statement": f"{row['statement']} {i}"} for i, row in enumerate(rows)]


def reading(rows: list[Row], path: Path) -> list[object]:
    write_file(rows, path)
    seconds, kilobytes = subprocess.check_output([sys.executable, "-c", READ, path], cwd=ROOT, text=True).split()
    return [path.name.partition(".")[2], seconds, int(kilobytes) / 1e6]


def page(rows: list[Row], folder: Path) -> list[object]:
    """People's first and last reasons stand in for the two runs."""
    beginning = (ROOT / "prompts/default/comve_original.txt").read_text(encoding="utf-8")
    for name, reason in (("a", 0), ("b", -1)):
        results = {"conflict": [], "p_true": 0.1, "seems_true": False}
        texts = (
            {"explanation": row["references"][reason], "prompt": f"{beginning}\n{row['statement']}"} for row in rows
        )
        write_file([row | results | own for row, own in zip(rows, texts, strict=True)], folder / f"{name}.jsonl")
    written = measure("report.py a.jsonl b.jsonl --metrics rouge_l -o report", folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, start = browser.new_page(), time.perf_counter()
        tab.goto((folder / "report/index.html").as_uri())
        tab.wait_for_selector("article")
        opening = time.perf_counter() - start
        changes = [("filter", "better"), ("order", "doubt"), ("search", "the"), ("filter", "all")]
        return [written, opening, max(tab.evaluate(FILTER, change) for change in changes)]


def run(settings: Settings) -> None:
    rows = many_rows(settings, settings.rows(ROWS))
    with tempfile.TemporaryDirectory() as folder:
        lines = [reading(rows, Path(folder, f"rows.{ending}")) for ending in ENDINGS]
        table(f"Reading {len(rows):,} rows, on Linux", ["", "Seconds", "Peak GB"], lines)
        header = ["report.py: seconds (peak GB)", "Seconds to open", "Seconds for the slowest filter"]
        table("The page of two runs", header, [page(rows[: settings.rows(PAGE_ROWS)], Path(folder))])
