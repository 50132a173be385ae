"""The report's page, in a real browser."""

import json
import shutil

import pytest
from conftest import write
from playwright.sync_api import sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = "<script>document.title = 'ran'</script> fish knit"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.mark.downloads
@pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
def test_the_page_is_self_contained_safe_and_searchable(cli, tmp_path):
    rows = [
        {"statement": HOSTILE, "conflict": ["knit"], "instantiations": ["<b>x</b>"], "explanation": "</td><img src=x>"},
        {"statement": "Ice is hot.", "explanation": "Ice is frozen."},
    ]
    path = write(tmp_path / "50%_a&b.jsonl", [row | {"references": ["Ice is frozen."]} for row in rows])
    cli("report", path, "-o", tmp_path / "report", "--no-judge")
    assert r"50\%\_a\&b" in (tmp_path / "report/tables.tex").read_text()
    assert json.loads((tmp_path / "report/tables.json").read_text())["tables"]["scores"]["rows"][0]["rouge_l"] == 50

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=BROWSER, args=FLAGS).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "report/index.html").as_uri())
        assert (page.title(), requests) == ("Neon report", [address])
        assert page.locator("article:visible").count() == 2
        page.fill("#search", "KNIT fish")
        assert page.locator("article:visible h3").all_text_contents() == [HOSTILE]
        assert page.locator("mark").all_text_contents() == ["knit"]
        assert page.text_content("#count") == "1 of 2"


@pytest.mark.downloads
def test_a_file_that_fills_no_table_of_the_papers_gets_its_own(cli, tmp_path):
    (folder := tmp_path / "model/comve").mkdir(parents=True)
    row = {"statement": "Ice is hot.", "explanation": "Ice is frozen.", "references": ["Ice is frozen."]}
    cli("report", write(folder / "mine.seed0.jsonl", [row]), "-o", tmp_path / "report", "--no-judge")
    first = json.loads((tmp_path / "report/tables.json").read_text())["tables"]["scores-comve"]["rows"][0]
    assert (first["system"], first["rouge_l"]) == ("mine", 100)
