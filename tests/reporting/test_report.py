"""The report of a user's own runs: its tables, its lines on the terminal, and its page in a real browser."""

import json
import shutil

import pytest
from conftest import ROOT, write
from playwright.sync_api import sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = "</script><script>document.title = 'ran'</script><img src=x> <!-- fish knit"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
COUNTED = ["--metrics", "rouge_l,verdict"]


def row(name, statement, seems_true, explanation, p_true=0.1):
    results = {"conflict": ["knit"], "p_true": p_true, "seems_true": seems_true, "correction": None}
    given = {"id": name, "statement": statement, "label": False, "references": ["Fish have no hands."]}
    return given | results | {"explanation": explanation, "prompt": f"Examples.\n\n{statement}"}


BEFORE = [
    row("same", "Ice is hot.", False, "Ice is cold.", 0.45),
    row("better", "Fish knit.", False, "Fish have no wool."),
    row("flipped", "Cows fly.", False, "Fish have no hands."),
]
AFTER = [BEFORE[0], row("better", "Fish knit.", False, "Fish have no hands."), row("flipped", "Cows fly.", True, None)]


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=[*FLAGS, "--disable-sync"])


@pytest.fixture
def opened(browser, cli, tmp_path):
    """The page of some files. It must fetch nothing, and raise no error."""
    events = []

    def open_page(*argv, **options):
        cli("report", *argv, "-o", tmp_path / "report")
        page, address = browser.new_page(**options), (tmp_path / "report/index.html").as_uri()
        page.on("request", lambda request: request.url == address or events.append(request.url))
        page.on("pageerror", events.append)
        page.goto(address)
        return page

    yield open_page
    assert not events


def statements(page):
    return page.locator("article h3").all_text_contents()


def runs(tmp_path):
    return write(tmp_path / "before.jsonl", BEFORE), write(tmp_path / "after.jsonl", AFTER[::-1])


@pytest.mark.slow
def test_filters_search_and_marks_by_keyboard(opened, tmp_path):
    page = opened(*runs(tmp_path), *COUNTED)
    assert statements(page) == ["Ice is hot.", "Fish knit.", "Cows fly."]
    assert page.locator("article").nth(1).locator("mark").all_text_contents() == ["knit", "wool", "hands"]
    page.keyboard.press("/")
    page.keyboard.type("WOOL fish")
    assert (statements(page), page.text_content("#count")) == (["Fish knit."], "1 of 3")
    page.fill("#search", "")
    page.keyboard.press("Tab")
    for expected in (["Fish knit.", "Cows fly."], ["Cows fly."], ["Fish knit."], ["Cows fly."]):
        page.keyboard.press("ArrowDown")  # changed, flipped, better, worse
        assert statements(page) == expected
    page.locator("summary").first.press("Enter")
    assert page.locator("article pre:visible").all_text_contents() == ["Examples.\n\nCows fly."]


@pytest.mark.slow
def test_one_run_without_references_opens_with_the_most_doubtful(opened, tmp_path):
    rows = [{name: each[name] for name in each.keys() - {"references", "label"}} for each in AFTER[::-1]]
    page = opened(write(tmp_path / "a.jsonl", rows), "--no-judge")
    assert statements(page) == ["Cows fly.", "Ice is hot.", "Fish knit."]


@pytest.mark.slow
def test_markup_in_any_field_stays_text_and_fits_a_phone(opened, tmp_path):
    fields = ("id", "statement", "premise", "correct", "correction", "explanation", "prompt")
    hostile = dict.fromkeys(fields, HOSTILE) | {"instantiations": [HOSTILE], "references": ["x" * 200], "conflict": []}
    paths = [write(tmp_path / name, [hostile]) for name in ("50%_a&b.jsonl", "<img src=y>.jsonl")]
    for path, text in zip(paths, ("a", HOSTILE), strict=True):
        record = {"script": "phase2_explain.py", "seed": text, "wording": {"<b>": text}}
        path.with_name(f"{path.name}.meta.json").write_text(json.dumps(record))
    page = opened(*paths, "--metrics", "rouge_l", viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert (page.title(), page.locator("img, b").count(), statements(page)) == ("Neon report", 0, [HOSTILE])
    assert page.text_content("#differences").count(HOSTILE) == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(23, 24, 26)"
    assert r"50\%\_a\&b" in (tmp_path / "report/tables.tex").read_text()


@pytest.mark.slow
def test_an_edit_to_the_reasons_prompt_shows_just_the_rows_that_changed(opened, cli, tiny, tmp_path, credulous):
    rows = [{"statement": f"Fish knit {i}.", **({"premise": "A lake."} if i % 2 else {})} for i in range(100)]
    argv = ["explain", write(tmp_path / "in.jsonl", rows), "--model", tiny("llama"), "--shots", 1, "--assume-false"]
    (mine := tmp_path / "mine").mkdir()
    (mine / "comve_original.txt").write_text("Be brief.\n" + (ROOT / "prompts/default/comve_original.txt").read_text())
    cli(*argv, "--max-tokens", 5, "-o", tmp_path / "a.jsonl")
    cli(
        "phase2_explain",
        tmp_path / "a.jsonl",
        *argv[2:],
        "--max-tokens",
        5,
        "--prompts",
        mine,
        "-o",
        tmp_path / "b.jsonl",
    )
    old, new = (map(json.loads, (tmp_path / name).read_text().splitlines()) for name in ("a.jsonl", "b.jsonl"))
    changed = [
        one["statement"] for one, other in zip(old, new, strict=True) if one["explanation"] != other["explanation"]
    ]
    page = opened(tmp_path / "a.jsonl", tmp_path / "b.jsonl", "--no-judge")
    page.select_option("#filter", "changed")
    assert statements(page) == changed
    assert 0 < len(changed) <= 50
    assert page.locator("#differences .added").all_text_contents() == ["+ Be brief."]


def test_the_tables_hold_paired_tests_and_the_terminal_a_diff(cli, tmp_path):
    printed = cli("report", *runs(tmp_path), *COUNTED, "--diff", "-o", tmp_path / "report").splitlines()
    assert printed[:2] == ["flipped: Cows fly.", "  verdict: false -> true"]
    assert printed[-3:] == [
        "  - Fish have no [wool].",
        "  + Fish have no [hands].",
        "2 of 3 rows changed, and 1 flipped their verdict.",
    ]
    _, after, *_ = json.loads((tmp_path / "report/tables.json").read_text())["tables"]["scores"]["rows"]
    assert (after["paired"]["verdict"]["difference"], after["paired"]["rouge_l"]["difference"]) == (-33.33, -25)
    assert after["paired"]["verdict"]["p"] == 1


def test_a_file_that_fills_no_table_of_the_papers_gets_its_own(cli, tmp_path):
    (folder := tmp_path / "model/comve").mkdir(parents=True)
    cli("report", write(folder / "mine.seed0.jsonl", BEFORE[2:]), "-o", tmp_path / "report", *COUNTED)
    first = json.loads((tmp_path / "report/tables.json").read_text())["tables"]["scores-comve"]["rows"][0]
    assert (first["system"], first["rouge_l"]) == ("mine", 100)
