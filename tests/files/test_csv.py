import csv
import sys

import pytest

from tests.files.support import append
from wakeon import RequestRefused
from wakeon.adapters.file import tables
from wakeon.testing import advance

CLEAN = "id,Größe,total\n1,groß,10.5\n2,klein,3\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def inspect(tmp_path):
    def inspect(data, columns=("id", "größe", "total"), min_rows=0):
        (tmp_path / "table").write_bytes(data.encode() if isinstance(data, str) else data)
        with (tmp_path / "table").open("rb") as file:
            steps = tables.inspect_table(file, columns, min_rows)
            try:
                while True:
                    next(steps)
            except StopIteration as end:
                return end.value

    return inspect


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs in UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no BOM": CLEAN.encode("utf-16-le"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r").encode("mac_roman"),
    "sep line": f"sep=;\n{SEMICOLONS}".encode("utf-8-sig"),
    "sep line with a tab": "sep=\t\n" + CLEAN.replace(",", "\t"),
    "sep line with its own delimiter": "sep=^\n" + CLEAN.replace(",", "^"),
    "case and spaces": CLEAN.replace("id,Größe,total", ' ID , "GRÖSSE",Total\xa0'),
    "decomposed": CLEAN.replace("ö", "o\u0308"),
    "title": f"Sales, third quarter\nExported today\n\n{SEMICOLONS}",
    "padded title": f"Sales,,\n,,\n{CLEAN}",
    "title as wide as the table": f"Sales,2027,draft\n\n{CLEAN}",
    "headings above the header": "Order,,,Sums\n" + CLEAN.replace("\n", ",x\n"),
    "empty rows": f"\n\n{CLEAN},,\n\n",
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "index column": ",id,Größe,total\n0,1,groß,10.5\n1,2,klein,3\n",
    "line break in a cell": CLEAN.replace("groß", '"sehr\ngroß"'),
    "no last line break": CLEAN.strip(),
    "huge cell": CLEAN.replace("klein", "k" * 200_000),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_answer(inspect, form):
    limit = csv.field_size_limit()
    assert inspect(SAVED_AS[form], min_rows=2) == tables.Table(None, 2)
    assert inspect(SAVED_AS[form], min_rows=3).problem == "has 2 rows, and needs 3"
    assert inspect(SAVED_AS[form], ["total", "tax"]).problem.startswith("lacks `tax` (it has")
    assert csv.field_size_limit() == limit < 200_000


@pytest.mark.parametrize(
    "text",
    [
        "name,amount\ntotal,5\n",
        "name,amount\na,2\nb,3\n\ntotal,5\n",
        "Total\nname,amount\na,2\n",
        "Total\n\nname;amount\na;2\n",
        "name,subtotal\na,2\n",
        "name\ntotal\n",
        ",amount\ntotal,5\n",
    ],
)
def test_a_name_outside_the_header_is_no_column(inspect, text):
    assert inspect(text, ["total"]).problem.startswith("lacks `total`")


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (CLEAN[:-6], "ends in the middle of a row"),
        (CLEAN + '3,"sehr\n', "ends inside a quoted cell"),
        (CLEAN + "\0" * 64, "ends in the middle of a row"),
        ("\n\n", "has no header row"),
        (b"PK\x03\x04rest", "is a workbook or an archive, not CSV"),
    ],
)
def test_what_is_not_a_whole_table_says_so(inspect, data, problem):
    assert inspect(data).problem == problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", ["", "x"])
def test_a_large_file_is_read_only_as_far_as_needed(inspect, monkeypatch, encoding, shift):
    monkeypatch.setattr(tables, "_ENOUGH_BYTES", 0)
    data = (CLEAN + shift + f"3,{'ö' * 50},1\n" * 6_000).encode(encoding)
    assert not inspect(data, min_rows=10).is_counted_to_end
    assert inspect(data, min_rows=6_002).rows == 6_002
    assert inspect(data[:-8]).problem == "ends in the middle of a row"


async def test_a_set_of_files_says_exactly_what_is_missing(agent):
    names = [f"{letter}.csv" for letter in "abcde"]
    for name in ("a.csv", "c.csv", "d.csv"):
        agent.write(f"out/{name}", "id,total\n1,2\n")
    agent.write("out/b.csv", "id,sum\n1,2\n")
    missing = "3 of 5 files; b.csv lacks `total` (it has `id`, `sum`); e.csv is missing"
    await agent.wait("out", "csv", timeout=60, columns=["id", "total"], files=names)
    await advance(agent.waits, 60)
    assert (await agent.woken("expired")).summary == f"Deadline passed: {missing}"

    await agent.wait("out", "csv", columns=["id", "total"], files=names, minRows=1)
    agent.write("out/b.csv", "id,total\n1,2\n")
    agent.write("out/e.csv", "id,total\n")
    await agent.sees("4 of 5 files; e.csv has 0 rows, and needs 1")
    append(agent.folder / "out/e.csv", "1,2\n")
    assert (await agent.woken()).evidence["table"][0] == {"file": "a.csv", "size": 13, "rows": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows open files")
async def test_a_file_that_is_still_open_is_not_ready(agent):
    await agent.wait("out.csv", "csv", columns=["id"])
    with (agent.folder / "out.csv").open("w", buffering=1) as table:
        table.write("id\n1\n")
        await agent.sees("out.csv is still open for writing")
        table.write("2\n")
    assert (await agent.woken()).evidence["table"][0]["rows"] == 2


@pytest.mark.parametrize(
    ("path", "files", "cause"),
    [
        ("out", None, "is a folder. Name the files"),
        ("out/a.csv", ["b.csv"], "is a file. Leave `files` out"),
        ("out", ["*.csv"], "name each file"),
        ("out/*.csv", None, "name each file"),
        ("out", ["../../a.csv"], "outside the workspace"),
        ("out", [], "`condition.files`"),
    ],
)
async def test_a_request_that_cannot_work_is_refused(agent, path, files, cause):
    agent.write("out/a.csv")
    with pytest.raises(RequestRefused, match=cause):
        await agent.wait(path, "csv", columns=["id"], files=files)


def test_comments_above_a_single_column_are_no_header(inspect):
    text = "# Exported: today\n# Source: sales\ntotal\n1\n"
    assert inspect(text, ["total"]) == tables.Table(None, 1)
