"""Files as people save them give the same values as a clean one, or an error that names the cause."""

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from upstep import DataError, ReadOptions, Source, Spec, UpstepWarning, read_table
from upstep.files import delimited
from upstep.files.cells import to_numbers
from upstep.people.encode import Encoder
from upstep.people.partitions import open_labelled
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
    "dashes under the header": f"{HEADER}\n-,-,-,-,-,-\n{BODY}",
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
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
        CLEAN + "Total,25350.5,,,,2\n",
        CLEAN.replace("\n9,", "\n# checked\n9,"),
    ],
)
def test_a_line_that_is_no_row_is_never_left_out_silently(tmp_path, text):
    with pytest.warns(UpstepWarning):
        assert_clean(read(saved(tmp_path, text)))


def test_no_header(tmp_path):
    path = saved(tmp_path, "A title\n" + BODY)
    with pytest.raises(DataError, match=r"no header.*--columns"):
        read(path)
    assert_clean(read(path, columns=HEADER))
    assert_clean(read(path, SPEC.replace(columns=HEADER.split(","))))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("25000.5", "25k"), "row 2, column 'Loan Amount': '25k' is not a number"),
        (CLEAN.replace("None", "Sales"), "row 1, column 'Job': 'Sales' is not one of"),
        (CLEAN.replace("12,1", "inf,1"), "row 2, column 'Rate'.*infinity"),
        (CLEAN.replace("None,0", "None,"), "row 1, column 'Paid'"),
        (CLEAN.replace("3.5", "3,5"), "has 7 cells"),
        (CLEAN.replace("12,1,", "1,"), "has 5 cells"),
        (CLEAN.replace("Café,1\n#", 'Café,"1\n#'), "quote that is not closed"),
        (CLEAN.replace("Owner", "rate"), "no column 'Owner'"),
        (CLEAN.replace("ID,", "Rate,"), "columns 1 and 3 are both named 'Rate'"),
        (
            CLEAN.replace("3.5", '"3,5"').replace("25000.5", "2500.5").replace("1200", "12.5"),
            "'3,5' is not a number",
        ),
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
    values, unreadable = to_numbers(pl.Series([form.format(text)]), marks[1])
    assert (values[0], unreadable[0]) == (cents / 100, False)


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


def workbook(tmp_path, *sheets, formats=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell in formats:
        sheet[cell].number_format = "0.0%"
    book.save(tmp_path / "table.xlsx")
    return tmp_path / "table.xlsx"


CELLS = [
    HEADER.split(","),
    ["007", 1200, 3.5, True, "Café", 1],
    ["#8", "-850", "#N/A", False, "None", 0],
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
    with pytest.raises(DataError, match=r"row 0, column 'Rate'.*not a number"):
        read(workbook(tmp_path, [CELLS[0], [1, 1, "#DIV/0!", 1, "None", 1]]))


def test_a_workbook_keeps_every_digit_and_what_its_percentages_mean(tmp_path):
    path = workbook(tmp_path, [CELLS[0], [1, 1.23456789012e-7, 0.35, 1, "None", 1]], formats=["C2"])
    assert read(path).values[0, :2].tolist() == [1.23456789012e-7, 0.35]
    assert read(path, SPEC.replace_features({"Rate": {"max": 100}})).values[0, 1] == 35


def test_parquet_folders_and_globs_are_read_in_natural_order(tmp_path):
    table = read_table(saved(tmp_path, CLEAN), SPEC)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/_SUCCESS").touch()
    for row, name in enumerate(["p2", "p9", "p10"]):
        table[row].write_parquet(tmp_path / f"parts/{name}.parquet")
    assert_clean(read(tmp_path / "parts"))
    assert_clean(read(f"{tmp_path}/parts/p*.parquet"))


@pytest.mark.parametrize("start", [b"PAR1", b"PK\x03\x04"])
def test_a_damaged_file_is_refused(tmp_path, start):
    (tmp_path / "table").write_bytes(start + b"cut short")
    with pytest.raises(DataError, match="damaged"):
        read(tmp_path / "table")
