"""Files as people save them give the same values as a clean one, or an error that names the cause."""

import bz2
import gzip
import lzma
import tomllib
import uuid
import zipfile
from functools import partial

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from upstep import DataError, ReadOptions, Source, Spec, UpstepWarning, draft_spec, read_table
from upstep.files import delimited
from upstep.files.cells import typed_numbers
from upstep.files.columns import Columns
from upstep.people.encode import Encoder
from upstep.people.partitions import open_labelled, open_table
from upstep.people.population import join

FIXED = {"role": "unactionable"}
SPEC = Spec(
    label="Paid",
    favorable=1,
    id="ID",
    features={
        "Loan Amount": FIXED,
        "Rate": FIXED,
        "Owner": FIXED,
        "Job": FIXED | {"categories": ["Café", "None"]},
    },
)
CLEAN = (
    "ID,Loan Amount,Rate,Owner,Job,Paid\n007,1200,3.5,1,Café,1\n#8,-850,,0,None,0\n9,25000.5,12,1,Café,1\n"
)
VALUES = [[1200, 3.5, 1, 0], [-850, np.nan, 0, 1], [25000.5, 12, 1, 0]]
HEADER, BODY = CLEAN.split("\n", 1)


def read(path, spec=SPEC, **options):
    table = open_labelled(Source(path, ReadOptions(**options)), None, None, spec)
    return join(list(table.map(lambda part: Encoder(spec)(part, labelled=True))))


def read_part(path, spec=SPEC):
    return open_labelled(path, None, None, spec).apply(partial(Encoder(spec), labelled=True))


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return tmp_path / "table.csv"


def assert_clean(people):
    np.testing.assert_array_equal(people.values, VALUES)
    assert people.favorable.tolist() == [True, False, True]
    assert people.ids.to_list() == ["007", "#8", "9"]


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("Loan Amount", '"Loan Amount"').replace(",,", ",NA,").replace(",", "   "),
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1200", "1.200")
    .replace("25000", "25.000"),
    "quoted decimal commas": CLEAN.replace("3.5", '"3,5"').replace("25000.5", '"25 000,5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title rows": "Loans, by applicant,,,,\nExported 2024-01-05\n\n" + CLEAN,
    "names above": ",X1,X2,X3,X4,Y\n" + CLEAN,
    "split header": ",Loan,,,,\n" + CLEAN.replace("Loan Amount", "Amount"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "padded": CLEAN.replace(",", " ,  "),
    "all quoted": "".join('"' + line.replace(",", '", "') + '" \n' for line in CLEAN.splitlines()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas in the body": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "signs": CLEAN.replace("1200", '"$1,200"')
    .replace("-850", "($850.00)")
    .replace("3.5", "3.5%")
    .replace("25000.5", "25000.5 €"),
    "words": f"{HEADER}\n007,1200,3.5,Yes,CAFÉ,TRUE\n#8,−850,n/a,no,none,False\n9,25000.5,12,Y, café,1.0\n",
    "header case": HEADER.upper().replace("LOAN A", "loan_a") + "\n" + BODY,
    "other columns": "".join(
        f"{note},{line}\n"
        for note, line in zip(["Note", '"a, b\nc"', '5" disk', ""], CLEAN.splitlines(), strict=True)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_ways_to_save_a_csv(tmp_path, form):
    assert_clean(read(saved(tmp_path, FORMS[form])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert_clean(read(saved(tmp_path, CLEAN, encoding)))


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n,USD,%,,,\n{BODY}",
        f"{HEADER}\n-,-,-,-,-,-\n{BODY}",
        f"{HEADER}\n,(dollars),per cent,,,\n{BODY}".replace("per cent", "%/year"),
        CLEAN + "Total,25350.5,,,,2\n",
        CLEAN + 'Grand total:,"$25,350.50",7.75,2,,2\n\n',
        CLEAN + "Average,8450.17,7.75,,,\n",
        CLEAN.replace("\n9,", "\n,,,,,\n9,"),
        CLEAN.replace("\n9,", f"\n{HEADER}\n9,"),
        CLEAN.replace("\n9,", "\n# checked\n9,"),
    ],
)
def test_a_line_that_is_no_row_is_never_left_out_silently(tmp_path, text):
    with pytest.warns(UpstepWarning):
        assert_clean(read(saved(tmp_path, text)))


@pytest.mark.filterwarnings("error::upstep.UpstepWarning")
@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (CLEAN + "Sum,500,4,1,None,1\n", ["007", "#8", "9", "Sum"]),
        (CLEAN + "Total,,,,,\n", ["007", "#8", "9", "Total"]),
        (f"{HEADER}\nA,1,1,1,None,1\nSum,1,1,1,None,1\n", ["A", "Sum"]),
        (f"{HEADER}\nLee,unknown,unknown,unknown,,\n{BODY}", ["Lee", "007", "#8", "9"]),
        (f"{HEADER}\nLee,refused,pending,ask,,\n{BODY}", ["Lee", "007", "#8", "9"]),
        (f"{HEADER}\nLee,,,,,\n{BODY}", ["Lee", "007", "#8", "9"]),
        (CLEAN + "#10\n", ["007", "#8", "9", "#10"]),
    ],
)
def test_a_row_is_left_out_only_on_proof(tmp_path, text, ids):
    assert read(saved(tmp_path, text)).ids.to_list() == ids


@pytest.mark.parametrize(
    ("old", "new", "row", "problem"),
    [
        ("25000.5", "25k", 2, "Loan Amount: '25k' is not a number"),
        ("None", "Sales", 1, "Job: 'Sales' is not one of"),
        ("None", "#REF!", 1, "Job: '#REF!' is a formula that failed"),
        ("3.5", "#N/A", 0, "Rate: '#N/A' is not a number"),
        ("None", "#N/A", 1, "Job: '#N/A' is a formula that failed"),
        ("12,1", "inf,1", 2, "Rate: it is infinity"),
        ("12,1", "0x1F,1", 2, "Rate: '0x1F' is not a number"),
        ("None,0", "None,", 1, "Paid: a blank is not a label"),
        ("3.5", "3,5", 0, "has 7 cells"),
        ("3.5", '"3,5"', 0, "Rate: '3,5' is not a number"),
        ("12,1,", "1,", 2, "has 5 cells"),
        ("3.5,1,Café,1", "3,5,1,Café,", 0, "has 7 cells"),
        ("-850", '"-850', 1, "Loan Amount: '\"-850' is not a number"),
    ],
)
def test_a_spoiled_cell_or_line_costs_only_its_own_row(tmp_path, old, new, row, problem):
    people = read_part(saved(tmp_path, CLEAN.replace(old, new)))
    assert people.problems.rows.tolist() == [row]
    assert problem in people.problems.of(row)
    np.testing.assert_array_equal(np.delete(people.values, row, 0), np.delete(VALUES, row, 0))
    assert people.ids.to_list() == ["007", "#8", "9"]


def amounts(tmp_path, cells, delimiter=",", **keys):
    """Read one column of cells. A referred one comes back as None."""
    spec = Spec(features={"Savings": FIXED | keys})
    text = "".join(f'{number}{delimiter}"{cell}"\n' for number, cell in [("n", "Savings"), *enumerate(cells)])
    parts = open_table(saved(tmp_path, text), Columns.of(spec)).map(Encoder(spec))
    return [
        None if part.problems.of(row) else value
        for part in parts
        for row, value in enumerate(part.values[:, 0])
    ]


@pytest.mark.parametrize("delimiter", ",\t|")
@pytest.mark.parametrize("odd", ["38,5", "1.234,5", "1.234.567", "x"])
@pytest.mark.parametrize("copies", [1, 300])
def test_one_odd_cell_never_changes_how_the_others_are_read(tmp_path, delimiter, odd, copies):
    assert amounts(tmp_path, ["8.250"] * copies + [odd], delimiter) == [8.25] * copies + [None]


def test_the_notation_is_that_of_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 1000)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 600)
    late = ["8.250"] * 200 + ["38,5"] * 50 + ["3.5"]
    for delimiter in ",;\t":
        assert amounts(tmp_path, late, delimiter) == [8250] * 200 + [38.5] * 50 + [None]
    assert amounts(tmp_path, ["0.2"] * 200 + ["35%"] * 2, max=1) == [0.2] * 200 + [0.35] * 2
    with pytest.raises(DataError, match="--decimal"):
        amounts(tmp_path, ["8.250", *["38,5"] * 50, *["38.5"] * 40])


def test_a_frame_from_a_file_keeps_the_file_s_notation(tmp_path):
    path = saved(tmp_path, "a;b\n8.250;1,5\n3.5;2,5\n1.000,5;3,5\n")
    table = read_table(path)
    assert table.rows() == [("8250.0", 1.5), ('"3.5"', 2.5), ("1000.5", 3.5)]


@pytest.mark.parametrize("labels", [(".00", "1.00"), ("0,00", "1,00"), ("0e0", "1.000000e+00"), ("-0", "+1")])
def test_labels_are_numbers_however_they_are_written(tmp_path, labels):
    text = "x;Bad\n" + "".join(f"{row % 7};{labels[row % 2]}\n" for row in range(20))
    spec = Spec.model_validate(tomllib.loads(draft_spec(saved(tmp_path, text), "Bad", 0)))
    assert read(tmp_path / "table.csv", spec).favorable.tolist() == [True, False] * 10


def test_no_header(tmp_path):
    path = saved(tmp_path, "A title\n" + BODY)
    with pytest.raises(DataError, match=r"no header.*--columns"):
        read(path)
    assert_clean(read(path, columns=HEADER))
    assert_clean(read(path, SPEC.replace(columns=HEADER.split(","))))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(",1\n#8", ',"1\n#8').replace(",0\n9", ',0"\n9'), "takes in further lines"),
        (CLEAN + HEADER.replace("Rate,Owner", "Owner,Rate") + "\n" + BODY, "another header"),
        ("% notes\n@RELATION loans\n@attribute Rate numeric\n@data\n1\n", "this is ARFF"),
        ('[{"Rate": 1}]', "this is JSON"),
        ("<?xml version='1.0'?><a/>", "this is XML"),
        ("%PDF-1.7", "a PDF document"),
        (CLEAN.replace("Owner", "rate"), "no column 'Owner'"),
        (CLEAN.replace("ID,", "Rate,"), "columns 1 and 3 are both named 'Rate'"),
        (f"{HEADER}\n1,1.234,1,1,None,1\n".replace(",", ";"), "'1.234'.*--decimal"),
        (f'{HEADER}\n1,"1,234",1,1,None,1\n', "'1,234'.*--decimal"),
        ("", "empty"),
        ("\x00\x01\x02", "not a text file"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, cause):
    with pytest.raises(DataError, match=f"table.csv: .*{cause}"):
        read(saved(tmp_path, text))


def test_the_spec_or_a_flag_settles_a_doubtful_number(tmp_path):
    path = saved(tmp_path, f"{HEADER}\n1,1.234,35%,1,None,1\n".replace(",", ";"))
    assert read(path, decimal=".").values[0, :2].tolist() == [1.234, 35]
    assert read(path, decimal=",", percent="fraction").values[0, :2].tolist() == [1234, 0.35]
    telling = SPEC.replace_features({"Loan Amount": {"step": 1}, "Rate": {"min": 0, "max": 1}})
    assert read(path, telling).values[0, :2].tolist() == [1234, 0.35]


@given(
    st.integers(-(10**11), 10**11),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €", "{}%"]),
)
def test_any_grouped_number_reads_back(cents, marks, form):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    values, unreadable = typed_numbers(pl.Series([form.format(text)]), marks[1])
    assert (values[0], unreadable) == (cents / 100, None)


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8", "\r"), ("cp1252", "\r\n"), ("utf-16", "\r\n")]
)
def test_cutting_a_file_into_pieces_loses_nothing(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 1000)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 600)
    rows = [f'{n},{n},1,0,{"None" if n < 200 else "Café"},1,"two{end}lines, quoted"' for n in range(400)]
    people = read(saved(tmp_path, end.join(["Title", HEADER + ",Note", *rows]), encoding))
    assert people.values[:, 0].tolist() == list(range(400))
    assert people.values[:, 3].tolist() == [1] * 200 + [0] * 200


def workbook(tmp_path, *sheets, formats=(), style="0.0%"):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell in formats:
        sheet[cell].number_format = style
    book.save(tmp_path / "table.xlsx")
    return tmp_path / "table.xlsx"


CELLS = [
    HEADER.split(","),
    ["007", 1200, 3.5, True, "Café", 1],
    ["#8", "-850", "N/A", False, "None", 0],
    [9, 25000.5, 12, True, "Café", 1],
]


def test_workbooks(tmp_path):
    shifted = [
        [],
        [None, "Title"],
        [],
        *([None, *row] for row in CELLS[:2]),
        [],
        *([None, *row] for row in CELLS[2:]),
    ]
    assert_clean(read(workbook(tmp_path, [["Notes"], ["See the next sheet"]], shifted)))
    with pytest.raises(DataError, match="--sheet"):
        read(workbook(tmp_path, CELLS, CELLS))
    assert_clean(read(tmp_path / "table.xlsx", sheet="Sheet1"))
    for error in ("#DIV/0!", "#N/A"):
        failed = read_part(workbook(tmp_path, [CELLS[0], [1, 1, error, 1, "None", 1]]))
        assert "Rate: '#ERROR!' is not a number" in failed.problems.of(0)
    with pytest.raises(DataError, match="--sheet"):
        read(workbook(tmp_path, CELLS, [HEADER.replace("Rate", "APR").split(","), *CELLS[1:]]))


def test_a_merged_cell_holds_its_value_for_every_row(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path, CELLS, formats=["C2"]))
    book.active.merge_cells("C2:C3")
    book.save(path)
    assert read(path, percent="number").values[:, 1].tolist() == [350, 350, 12]


def test_a_workbook_keeps_every_digit_and_what_its_percentages_mean(tmp_path):
    path = workbook(tmp_path, [CELLS[0], [1, 1.23456789012e-7, 0.35, 1, "None", 1]], formats=["C2"])
    assert read(path).values[0, :2].tolist() == [1.23456789012e-7, 0.35]
    assert read(path, SPEC.replace_features({"Rate": {"max": 100}})).values[0, 1] == 35


def rates(tmp_path, cells, style, **keys):
    rows = [CELLS[0], *([1, 1, cell, 1, "None", 1] for cell in cells)]
    path = workbook(tmp_path, rows, formats=[f"C{row + 2}" for row in range(len(cells))], style=style)
    return read(path, SPEC.replace_features({"Rate": keys})).values[:, 1]


@pytest.mark.parametrize("style", ['0"%"', r"0\%", '0.0" %"', "0_%", "[$%-409]0"])
def test_a_percent_sign_that_is_only_shown_multiplies_nothing(tmp_path, style):
    assert rates(tmp_path, [35], style, max=100).tolist() == [35]


@pytest.mark.parametrize("before", [[], ["n/a"], ["12%"], ["pending"], [None] * 300])
@pytest.mark.parametrize(("keys", "value"), [({"max": 100}, 35), ({"max": 1}, 0.35), ({}, 0.35)])
def test_a_percentage_means_the_same_whatever_stands_above_it(tmp_path, before, keys, value):
    found = rates(tmp_path, [*before, 0.35], "0%", **keys)
    assert found[-1] == value
    assert before != ["12%"] or found[0] == pytest.approx(value * 12 / 35)


def test_stored_numbers_are_not_subject_to_the_notation_of_typed_ones(tmp_path):
    assert rates(tmp_path, [8.125, "8.125", "1,5", "2,5", "3,5"], "General").tolist()[:3] == [
        8.125,
        8125,
        1.5,
    ]


def test_a_formula_with_no_saved_value_is_referred(tmp_path):
    rows = [CELLS[0], [1, 1, "=B2*2", 1, "None", 1], [2, 1, 2, 1, "None", 1], ["=A3+1", "=B3"]]
    with xlsxwriter.Workbook(tmp_path / "zeros.xlsx") as book:  # it saves 0 for a formula
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row)
        sheet.write_formula("C3", "=B3*2", None, 2)
    for path in (workbook(tmp_path, rows), tmp_path / "zeros.xlsx"):
        people = read_part(path)
        assert people.problems.rows.tolist() == [0, 2]
        assert "Rate: it is a formula with no saved value" in people.problems.of(0)


def zipped(path, data):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/table.csv", data)
        archive.writestr("__MACOSX/._table.csv", b"\0\5")


PACKERS = {
    "zip": zipped,
    "gz": lambda path, data: path.write_bytes(gzip.compress(data)),
    "bz2": lambda path, data: path.write_bytes(bz2.compress(data)),
    "xz": lambda path, data: path.write_bytes(lzma.compress(data)),
    "zst": lambda path, data: path.write_bytes(pa.compress(data, "zstd", asbytes=True)),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_a_packed_file_is_read_unless_it_is_damaged_or_huge(tmp_path, kind, monkeypatch):
    PACKERS[kind](path := tmp_path / f"table.csv.{kind}", CLEAN.encode("cp1252"))
    assert_clean(read(path))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(DataError, match=f"{kind}: .*damaged"):
        read(path)
    monkeypatch.setattr("upstep.files.finding.MAX_UNPACKED_BYTES", 10**5)
    PACKERS[kind](path, bytes(10**6))
    with pytest.raises(DataError, match="over the limit"):
        read(path)


def test_every_file_of_a_folder_is_read_or_named(tmp_path):
    first, second, third = (f"{HEADER}\n{line}\n" for line in BODY.splitlines())
    (tmp_path / "a.csv").write_text(first, "utf-8")
    PACKERS["gz"](tmp_path / "b.csv.gz", second.encode())
    (tmp_path / "c.ssv").write_text(third.replace("Loan Amount", '"Loan Amount"').replace(",", " "), "utf-8")
    assert_clean(read(tmp_path))
    (tmp_path / "README.txt").write_text("Loans")
    with pytest.warns(UpstepWarning, match=r"README\.txt"):
        assert_clean(read(tmp_path))
    (tmp_path / "README.txt").unlink()
    for text, cause in [('{"ID": 4}', "JSON"), (first.replace("ID,", "Name,"), "the column 'ID'")]:
        (tmp_path / "d.dat").write_text(text, "utf-8")
        with pytest.raises(DataError, match=rf"d\.dat: .*{cause}"):
            read(tmp_path)


@pytest.mark.parametrize("pattern", ["", "/*", "/**", "/*/*"])
def test_hive_folders_keep_their_columns(tmp_path, pattern):
    table = read_table(saved(tmp_path, CLEAN), SPEC)
    table.write_parquet(tmp_path / "hive", partition_by=["Job", "Rate"])
    (tmp_path / "hive/_SUCCESS").touch()
    people = read(f"{tmp_path}/hive{pattern}")
    np.testing.assert_array_equal(people.values[np.argsort(people.values[:, 0])], sorted(VALUES))
    assert set(read_table(f"{tmp_path}/hive{pattern}").columns) == set(table.columns)


def test_an_id_may_be_a_number_in_one_file_and_text_in_another(tmp_path):
    table = read_table(saved(tmp_path, CLEAN), SPEC)
    table[2].cast({"ID": pl.Int32}).write_parquet(tmp_path / "a.parquet")
    table[1].write_parquet(tmp_path / "b.parquet")
    assert read_table(f"{tmp_path}/*.parquet", SPEC)["ID"].to_list() == ["9", "#8"]
    assert [part.series("ID").dtype for part in open_table(tmp_path, Columns.of(SPEC, ["ID"])).parts] == [
        pl.String
    ] * 3


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="pyarrow writes UUIDs from version 18")
def test_binary_and_uuid_ids_are_text(tmp_path):
    key, table = uuid.UUID(int=2**127 + 5), read_table(saved(tmp_path, CLEAN), SPEC)[0].drop("ID").to_arrow()
    for ids, text in [(pa.array([b"A1"]), "A1"), (pa.array([key.bytes], pa.uuid()), str(key))]:
        pq.write_table(table.append_column("ID", ids), tmp_path / "ids.parquet")
        assert read(tmp_path / "ids.parquet").ids.to_list() == [text]


def test_parquet_folders_and_globs_are_read_in_natural_order(tmp_path):
    table = read_table(saved(tmp_path, CLEAN), SPEC)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/_SUCCESS").touch()
    for row, name in enumerate(["p2", "p9", "p10"]):
        table[row].write_parquet(tmp_path / f"parts/{name}.parquet")
    assert_clean(read(tmp_path / "parts"))
    assert_clean(read(f"{tmp_path}/parts/p*.parquet"))
    assert_clean(read(f"{tmp_path}/parts/*"))


@pytest.mark.parametrize("start", [b"PAR1", b"PK\x03\x04"])
def test_a_damaged_file_is_refused(tmp_path, start):
    (tmp_path / "table").write_bytes(start + b"cut short")
    with pytest.raises(DataError, match="damaged"):
        read(tmp_path / "table")
