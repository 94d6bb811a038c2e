import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from upstep import DataError, read_table
from upstep.files.write import write_table

RISKY = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", "{=A1}", "-5", "+1.5e3", "plain"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "ssv", "parquet", "xlsx"])
def test_each_format_reads_back(tmp_path, suffix):
    table = pl.DataFrame({"name": ["a b", "c,d", "é"], "value": [0.123456789012, -2.0, 1e-9]})
    write_table(tmp_path / f"out.{suffix}", [table[:1], table[1:]])
    assert read_table(tmp_path / f"out.{suffix}").equals(table)


def test_a_long_id_keeps_its_digits_in_a_workbook(tmp_path):
    write_table(tmp_path / "out.xlsx", [pl.DataFrame({"id": [9007199254740993, 7]})])
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["id", "9007199254740993", 7]


def test_text_never_becomes_a_formula(tmp_path):
    table = pl.DataFrame({"=id": RISKY, "level": pl.Series(RISKY, dtype=pl.Enum(RISKY)), "number": -1.0})
    write_table(tmp_path / "out.csv", [table])
    with (tmp_path / "out.csv").open() as file:
        header, *rows = csv.reader(file)
    guarded = [f"'{cell}" for cell in RISKY[:5]] + RISKY[5:]
    assert (header[0], rows) == ("'=id", [[cell, cell, "-1.0"] for cell in guarded])
    write_table(tmp_path / "out.xlsx", [table])
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=id", *RISKY]]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_an_error_midway_leaves_the_old_file(tmp_path, suffix):
    def frames():
        yield pl.DataFrame({"a": [1]})
        raise DataError("a bad row")

    (out := tmp_path / f"out.{suffix}").write_text("old")
    with pytest.raises(DataError):
        write_table(out, frames())
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


def test_replacing_a_file_keeps_its_permissions_and_links(tmp_path):
    (target := tmp_path / "private.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    write_table(link, [pl.DataFrame({"a": [1]})])
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "a\n1\n", 0o600)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a hidden staging file may remain")
def test_a_killed_run_leaves_nothing(tmp_path):
    script = """
import os, sys, polars
from upstep.files.write import write_table
def frames():
    yield polars.DataFrame({"a": range(100_000)})
    os.kill(os.getpid(), 9)
write_table(sys.argv[1], frames())
"""
    (out := tmp_path / "out.csv").write_text("old")
    assert subprocess.run([sys.executable, "-c", script, out]).returncode == -signal.SIGKILL
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_running_out_of_room_is_a_clear_error(folder, suffix):
    """A limit on file size fails a write just as a full disk does."""
    resource = pytest.importorskip("resource")
    (out := Path(f"out.{suffix}")).write_text("old")
    before = sorted(folder.iterdir())
    done = subprocess.run(
        [sys.executable, "-m", "upstep", "decide", "model.json", "loans.csv", "--out", out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, f"{out}: File too large" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )
    assert (sorted(folder.iterdir()), out.read_text()) == (before, "old")


@pytest.mark.parametrize("name", ["out.json", "out.xls", "out.csv.gz"])
def test_a_table_is_not_written_under_the_name_of_another_format(upstep, folder, name):
    assert ".csv, .tsv" in upstep(f"decide model.json loans.csv --out {name}", 1)
    assert not (folder / name).exists()
