"""Tables as Excel, R and pandas save them, and Neon's own files read back."""

import datetime
import gzip
import json
import lzma
import subprocess
import sys
import zipfile
from compression import zstd

import numpy as np
import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
from conftest import ROOT, command, read, write
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from neon import UserError
from neon.data.cells import NOTHING, SHEET_ERRORS
from neon.data.formats import Layout
from neon.data.reading import read_rows, rows_from
from neon.running.output import write_rows

CLEAN = [
    {"id": 1175, "premise": "A café, shut.", "statement": 'He said "hi".', "references": ["a, b", "it's c"]},
    {"id": 1176, "statement": "Fish knit.", "references": ["d"]},
]
COMPRESSED = ["jsonl.gz", "csv.bz2", "tsv.xz", "jsonl.zst", "csv.zip"]
ENDINGS = ["jsonl", "json", "csv", "tsv", "txt", "parquet", "xlsx", *COMPRESSED]


def gist(rows):
    return [(str(row["id"]), row.get("premise"), row["statement"], row["references"]) for row in rows]


def frame(**changes):
    return pandas.DataFrame(CLEAN).assign(**changes)


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for lines in sheets:
        sheet = book.create_sheet()
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


def text(content):
    return lambda path: path.write_bytes(content.encode())


SPREAD = [["id", "premise", "statement", "Reference 1", "reference2"]]
SPREAD += [[1175, "A café, shut.", 'He said "hi".', "a, b", "it's c"], [1176.0, "#N/A", "Fish knit.", "d", None]]
SAVED = {
    "index.csv": lambda path: frame().to_csv(path),
    "nan.csv.gz": lambda path: frame(id=[1175.0, 1176.0]).to_csv(path, na_rep="NaN", sep=";"),
    "numpy.csv": lambda path: frame(references=[np.array(row["references"]) for row in CLEAN]).to_csv(path),
    "excel.txt": lambda path: frame().to_csv(path, sep="\t", index=False, lineterminator="\r\n"),
    "one.csv.zip": lambda path: frame().to_csv(path),
    "floats.jsonl.xz": lambda path: frame(id=[1175.0, 1176.0]).to_json(path, orient="records", lines=True),
    "nan.jsonl": lambda path: write(path, frame().to_dict("records")),
    "lines.json": lambda path: write(path, CLEAN),
    "array.jsonl": lambda path: path.write_text(json.dumps(CLEAN, indent=2)),
    "lists.json": lambda path: path.write_text(json.dumps(frame().to_dict("list"))),
    **{
        f"{orient}.json": lambda path, orient=orient: frame().to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "frame.parquet": lambda path: frame().set_axis([7, 3]).to_parquet(path),
    "frame.xlsx": lambda path: frame().to_excel(path, startrow=2, startcol=1),
    "titled.xlsx": lambda path: workbook(path, [["Read me"]], [["My claims"], [], *SPREAD, [], [None, ""]]),
    "r.csv": text(
        '"","id","premise","statement","references"\n'
        '"1",1175,"A café, shut.","He said ""hi"".","c(""a, b"", ""it\'s c"")"\n"2",1176,NA,"Fish knit.","d"\n'
    ),
    "r.txt": text(
        '"id" "premise" "statement" "references"\n'
        '"1" 1175 "A café, shut." "He said ""hi""." "a, b\nit\'s c"\n"2" 1176 NA "Fish knit." "d"\n'
    ),
    "titled.tsv": text(
        "My claims\nExported\t2024\n\nid\tpremise\tstatement\treference1\treference2\n"
        '1175\tA café, shut.\tHe said "hi".\ta, b\tit\'s c\n1176\t\tFish knit.\td\n'
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_table_gives_the_clean_rows(tmp_path, name):
    SAVED[name](tmp_path / name)
    assert gist(read_rows(tmp_path / name)) == gist(CLEAN)


def test_a_data_frame_gives_the_clean_rows():
    assert gist(rows_from("frame", frame(id=[1175.0, 1176.0]).to_dict("records"))) == gist(CLEAN)


def test_a_tsv_file_that_quotes_nothing(tmp_path):
    (path := tmp_path / "a.tsv").write_text('id\tstatement\n1\t"Hi," he said.\n2\tIt is 5" long.\n')
    assert [row["statement"] for row in read_rows(path)] == ['"Hi," he said.', 'It is 5" long.']


def test_a_premise_that_is_merged_down_belongs_to_each_row(tmp_path):
    book = openpyxl.load_workbook(
        path := workbook(tmp_path / "a.xlsx", [["premise", "statement"], ["P", 42], [None, "b"]])
    )
    book.worksheets[1].merge_cells("A2:A3")
    book.save(path)
    assert read_rows(path) == [
        {"id": 1, "premise": "P", "statement": "42"},
        {"id": 2, "premise": "P", "statement": "b"},
    ]


@pytest.mark.parametrize(
    ("name", "save", "words"),
    [
        ("a.csv", text("id,FalseSent\n1,Fish knit.\n"), "columns are id, FalseSent.* --column statement=FalseSent"),
        ("a.json", text('{"ex_id": 1, "sentence": "a"}\n' * 2), "ex_id, sentence.* --column statement=sentence"),
        ("a.txt", text("id\tclaim\n1\tFish knit.\n"), "--column statement=claim"),
        ("a.csv", text("text,kind\nFish knit.,statement\nWhy?,question\n"), "no column `statement`"),
        ("a.csv", text("statement\nNA\n"), "line 2: `statement` is missing"),
        ("a.csv", text("statement,references\na,\"['b', 'c\"\n"), "line 2: the list .* is broken"),
        ("a.csv", lambda path: frame().to_csv(path, encoding="cp1252"), "line 2: not UTF-8.* --encoding"),
        ("a.csv", lambda path: frame().to_csv(path, encoding="utf-16"), "line 1: not UTF-8.* --encoding"),
        ("a.xlsx", lambda path: workbook(path, SPREAD, SPREAD), "pick one with --sheet"),
        ("a.xlsx", lambda path: workbook(path, [["statement"], ["#REF!"]]), "row 2: .* error #REF!"),
        ("a.xlsx", text("statement\na"), "not a whole workbook"),
        ("a.parquet", text("statement\na"), "not a whole Parquet"),
        ("a.jsonl.gz", lambda path: path.write_bytes(gzip.compress(b'{"statement": "a"}\n')[:-9]), "not a whole .gz"),
        ("a.jsonl.zst", text('{"statement": "a"}'), "not a whole .zst"),
        ("a.jsonl.zst", lambda path: path.write_bytes(zstd.compress(b'{"statement": "a"}\n')[:-9]), "not a whole .zst"),
        ("a.ods", text(""), "no .ods format"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, name, save, words):
    save(tmp_path / name)
    with pytest.raises(UserError, match=words):
        read_rows(tmp_path / name, layout=Layout(flags=True))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_flags_name_the_encoding_and_the_columns(cli, tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text("Claim,Fix,context,statement\nCafés fly.,Birds fly.,Air,S1\n", encoding)
    argv = ["baselines", path, "--method", "ground-truth", "--encoding", encoding, "--column", "correct=fix"]
    [row] = cli.rows(*argv, "--column", "statement=Claim")
    assert (row["statement"], row["Claim"], row["input_statement"]) == ("Cafés fly.", "Cafés fly.", "S1")
    assert (row["instantiations"], cli.stderr.count("only passed through: context")) == (["Birds fly."], 1)
    assert "no column `Contxt`" in cli.error(*argv, "--column", "premise=Contxt")


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff\ufffe\uffff"), max_size=12)
TRICKY = st.sampled_from(["=1+1", "'=1", "-5", "007", "@a", "['a']", "a\nb", " a", "1.0", "true", "_x0041_", '"'])
WORDS = (TEXT | TRICKY).map(str.strip).filter(lambda text: text not in NOTHING | SHEET_ERRORS)
ROW = st.fixed_dictionaries(
    {
        "statement": WORDS,
        "references": st.lists(WORDS | TRICKY, min_size=1, max_size=3),
        "instantiations": st.lists(WORDS | st.just("NA"), max_size=3),
        "conflict": st.lists(WORDS, max_size=2),
        "p_true": st.none() | st.sampled_from([0.0, 0.031, 1.0]),
        "seems_true": st.none() | st.booleans(),
        "correction": st.none() | WORDS,
        "explanation": st.none() | WORDS,
        "prompt": st.none() | WORDS,
        "note": WORDS | TRICKY,
        "count": st.none() | st.integers(-(2**70), 2**70),
        "anything": st.booleans() | WORDS | st.lists(st.integers(0, 9), max_size=2) | st.just({"a": {"b": 1.5}}),
    }
)


def exactly(rows):
    """True is not 1, though 1.0 is."""
    return json.dumps(rows, sort_keys=True).replace(".0,", ",")


@pytest.mark.parametrize("ending", ENDINGS)
@settings(max_examples=20, phases=[Phase.generate])
@given(st.lists(ROW, min_size=1, max_size=3), st.sampled_from([int, str]))
def test_what_neon_writes_it_reads_back_the_same(tmp_path_factory, ending, rows, id_type):
    rows, path = [{"id": id_type(i), **row} for i, row in enumerate(rows)], tmp_path_factory.mktemp("w") / f"a.{ending}"
    write_rows(rows, path, {})
    written = path.read_bytes()
    assert exactly(read_rows(path)) == exactly(rows)
    write_rows(rows, path, {})
    assert path.read_bytes() == written


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_a_users_columns_keep_their_types_and_text_stays_text(cli, tmp_path, ending):
    own = {"when": datetime.datetime(2020, 1, 2, 3, 4), "n": 3, "share": 0.5, "sure": True, "zip": "007"}
    source, output = tmp_path / "in.xlsx", tmp_path / f"out.{ending}"
    write_rows([{"id": 1, "statement": "=1+1", "correct": "http://a.example", **own}], source, {})
    cli("baselines", source, "--method", "ground-truth", "-o", output)
    if ending == "xlsx":
        header, cells = openpyxl.load_workbook(output).active.rows
        assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
        row = {name.value: cell.value for name, cell in zip(header, cells, strict=True)}
    else:
        [row] = pyarrow.parquet.read_table(output).to_pylist()
    assert [(row[name], type(row[name])) for name in own] == [(value, type(value)) for value in own.values()]
    assert cli.rows("baselines", source, "--method", "ground-truth", "-o", "-")[0]["when"] == "2020-01-02T03:04:00"


def test_a_csv_file_has_no_formula_and_readable_lists(tmp_path):
    write_rows([{"id": 1, "statement": "=1+1", "references": ["a", "b"], "n": "-5"}], path := tmp_path / "a.csv", {})
    assert pandas.read_csv(path).iloc[0].tolist() == [1, "'=1+1", "a\nb", -5]


def test_text_too_long_for_a_cell_is_refused_before_any_work(cli, tmp_path):
    path = write(tmp_path / "a.jsonl", [{"statement": "a", "correct": "b", "page": "x" * 40_000}])
    assert "32,767" in cli.error("baselines", path, "--method", "ground-truth", "-o", tmp_path / "out.xlsx")


def test_a_users_own_explanation_is_kept_and_neons_is_replaced(cli, tiny, tmp_path, credulous):
    path = write(tmp_path / "a.jsonl", [{"statement": "Fish knit.", "explanation": "Mine.", "conflict": "Vietnam"}])
    for seed in (0, 1):
        cli("explain", path, "--model", tiny("llama"), "--shots", 1, "--seed", seed, "-o", path)
        [row] = read(path)
        kept = {name: value for name, value in row.items() if name.startswith("input_")}
        assert kept == {"input_explanation": "Mine.", "input_conflict": "Vietnam"}
        assert ("kept as `input_explanation`" in cli.stderr) == (seed == 0)


def one_far_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "statement")
        sheet.write("XFD1048576", "x")


def one_text_many_times(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column("A1", ["statement", *["x" * 30_000] * 40_000])


def blank_part(path):
    with zipfile.ZipFile(workbook(path, SPREAD), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet9.xml", b" " * 70_000_000)


def one_value_many_times(path):
    column = pyarrow.DictionaryArray.from_arrays(np.zeros(100_000, "int32"), ["x" * 100_000])
    pyarrow.parquet.write_table(
        pyarrow.table({"statement": ["a"] * 100_000, "correct": ["b"] * 100_000, "x": column}), path, store_schema=False
    )


SWELLING = {
    "long.jsonl.gz": lambda path: path.write_bytes(gzip.compress(b" " * 10**7) * 300),
    "long.jsonl.zst": lambda path: path.write_bytes(zstd.compress(b" " * 10**7) * 300),
    "short.txt.xz": lambda path: path.write_bytes(lzma.compress(b"a\n" * 10**6, preset=0) * 20),
    "far.xlsx": one_far_cell,
    "shared.xlsx": one_text_many_times,
    "blank.xlsx": blank_part,
    "repeated.parquet": one_value_many_times,
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("name", SWELLING)
def test_a_file_that_swells_is_refused_within_a_gigabyte(tmp_path, name):
    SWELLING[name](tmp_path / name)
    capped = ["sh", "-c", 'ulimit -d 1000000; exec "$@"', "sh"]
    argv = command("baselines", tmp_path / name, "--method", "ground-truth")
    assert "unpacks to more than the limit" in subprocess.run([*capped, *argv], capture_output=True, text=True).stderr


def test_jsonl_imports_no_other_formats_library(tmp_path):
    path, output = write(tmp_path / "a.jsonl", [{"statement": "a", "correct": "b"}]), tmp_path / "out.jsonl"
    run = f"import baselines, sys; baselines.main([{str(path)!r}, '--method', 'ground-truth', '-o', {str(output)!r}])"
    listed = "print({'pyarrow', 'python_calamine', 'xlsxwriter', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", f"{run}; {listed}"], cwd=ROOT, text=True) == "set()\n"
