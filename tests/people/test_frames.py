"""Tables in memory are read strictly, and a row's result never depends on the rows beside it."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import feature, rule_of

from upstep import DataError, Policy, Spec, StrategicClassifier, draft_spec
from upstep.files.write import write_table

pytestmark = pytest.mark.filterwarnings("ignore::upstep.ReferralWarning")

SPEC = Spec(
    id="ID",
    features={
        "Savings": feature(unit_change=5, min=0, step=0, valid=[0, 9000], special=[-9]),
        "Ratio": feature(bins=[0.3], min=0, step=0.01, missing=True),
        "Owner": feature(min=0, max=1, step=1, direction="up"),
        "Job": feature(categories=["Office", "Sales", 3]),
    },
    refer=[{"when": "Savings == -9 and Job == 3", "reason": "No record"}],
)
POLICY = Policy.from_linear([0.1, 0, 1, -1, 0, 0.5, 0, 0.3, -0.2], -2, SPEC)
GOOD = {
    "Savings": ["8.250", "12", "38.5", " 7 ", "1e3", "-9", "-9.0"],
    "Ratio": ["0.3", "0.31", ".25", None, "n/a"],
    "Owner": ["0", "1", "yes", "FALSE"],
    "Job": ["Office", "sales ", "3", "3.0"],
}
BAD = {
    "Savings": ["many", "9001", None, "inf"],
    "Ratio": ["#REF!"],
    "Owner": ["maybe"],
    "Job": ["Cook", None],
}
rows = st.fixed_dictionaries({name: st.sampled_from(3 * cells + BAD[name]) for name, cells in GOOD.items()})


def results(table):
    """Return each ID's lines of decision and of advice."""
    lines = [POLICY.decisions(table).drop("row"), POLICY.flipsets(table).to_polars().drop("row")]
    return {key: [own.filter(ID=key).rows() for own in lines] for key in lines[0]["ID"]}


def in_form(records, form, folder):
    frame = pl.DataFrame(records, dict.fromkeys(records[0], pl.String))
    if form in ("csv", "parquet", "xlsx"):
        # Enough sound rows that the file is not taken to be misread.
        sound = pl.DataFrame(
            [{"ID": "sound"} | {name: cells[1] for name, cells in GOOD.items()}] * len(frame)
        )
        write_table(folder / f"table.{form}", [frame, sound.select(frame.columns)])
        return folder / f"table.{form}"
    makers = {
        "records": frame.to_dicts,
        "pandas": frame.to_pandas,
        "arrow": frame.to_arrow,
        "lazy": frame.lazy,
    }
    return makers[form]() if form in makers else frame.to_dict(as_series=False)


@settings(max_examples=40)
@given(st.lists(rows, min_size=1, max_size=24), st.data())
def test_a_row_s_result_depends_on_that_row_alone(tmp_path_factory, batch, data):
    records = [{"ID": f"P{number}"} | row for number, row in enumerate(batch)]
    alone = {key: lines for record in records for key, lines in results(record).items()}
    shuffled, cut = data.draw(st.permutations(records)), data.draw(st.integers(0, len(records)))
    forms = st.sampled_from(["records", "columns", "pandas", "arrow", "lazy", "csv", "parquet", "xlsx"])
    together = {}
    for part in filter(None, [shuffled[:cut], shuffled[cut:]]):
        together |= results(in_form(part, data.draw(forms), tmp_path_factory.mktemp("batch")))
    assert {key: together[key] for key in alone} == alone


@pytest.mark.parametrize("odd", ["38,5", "$1,200", "12%"])
def test_a_frame_has_no_notation(odd):
    table = pd.DataFrame({"Savings": ["8.250", odd, odd, odd], "Ratio": 0.5, "Owner": 0, "Job": "Office"})
    assert POLICY.decisions(table)["decision"].to_list() == ["deny", "refer", "refer", "refer"]


def test_records_work_wherever_a_table_does(loans, loan_spec, loan_policy):
    records = loans.to_dicts()
    assert StrategicClassifier(loan_spec).fit(records).policy_.weights == loan_policy.weights
    assert draft_spec(records, "Repaid", "yes") == draft_spec(loans, "Repaid", "yes")
    assert loan_policy.evaluate(loans.to_dict(as_series=False)) == loan_policy.evaluate(loans)
    assert loan_policy.respond(records[:50]) == loan_policy.respond(loans[:50]).to_dicts()
    row = int(loan_policy.score(loans).argmin())
    for one in (records[row], loans.to_pandas().iloc[row]):
        explanation = loan_policy.explain(one)
        assert (explanation.decision, explanation.reasons) == (
            "deny",
            loan_policy.explain(loans, row).reasons,
        )
    assert loan_policy.decisions(loans.to_pandas().to_dict()).equals(loan_policy.decisions(loans))
    assert loan_policy.decide([]).shape == (0,)


def test_a_key_that_a_record_lacks_is_never_taken_for_a_blank():
    whole = {"Savings": 50, "Ratio": None, "Owner": True, "Job": "Office"}
    misspelt = {key.replace("Ratio", "Ration"): value for key, value in whole.items()}
    decisions = POLICY.decisions([whole, misspelt, {key.upper(): value for key, value in whole.items()}])
    assert decisions["decision"].to_list() == ["approve", "refer", "approve"]
    assert "has no 'Ratio'" in decisions["problem"][1]
    with pytest.raises(DataError, match=r"no column 'Ratio'\. Did you mean 'Ration'"):
        POLICY.explain(misspelt)
    with pytest.raises(DataError, match="'Savings' has 1 values, but 'Ratio' has 2"):
        POLICY.decide({"Savings": [1], "Ratio": [1, 2], "Owner": [1, 1], "Job": [3, 3]})


@pytest.mark.parametrize("form", ["array", "pandas", "numbered", "polars", "parquet", "records", "mixed"])
def test_a_single_precision_number_is_the_decimal_that_it_prints_as(tmp_path, form):
    policy = rule_of([1, -1, 0, 5], 0, ratio=feature(bins=[0.3], step=0), amount=feature(special=[-99.9]))
    array = np.array([[0.3, -99.9], [0.31, 2.7]], np.float32)
    frame = pl.DataFrame(array, ["ratio", "amount"])
    frame.write_parquet(tmp_path / "table.parquet")
    table = {
        "array": array,
        "pandas": frame.to_pandas(),
        "numbered": pd.DataFrame({0: array[:, 0], 1: [-99.9, 2.7]}),
        "polars": frame,
        "parquet": tmp_path / "table.parquet",
        "records": [{"ratio": ratio, "amount": amount} for ratio, amount in array],
        "mixed": frame.to_pandas().assign(amount=[-99.9, 2.7]),
    }[form]
    assert policy.score(table).tolist() == [6, -1]
    assert form == "parquet" or policy.score(policy.respond(table)).tolist() == [6, 1]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_responding_keeps_single_precision_beside_a_blank(dtype):
    policy = rule_of([-1, 1], 0, debt=feature(unit_change=5, step=0.1), limit=feature("unactionable"))
    table = pd.DataFrame({"debt": [33.3, 30.2, None], "limit": 30.2}).astype({"debt": dtype})
    for own in (table, pl.from_pandas(table), pa.table(table)):
        assert policy.decide(policy.respond(own)).tolist() == [True, True, False]


def test_an_id_is_kept_whole_and_found_in_the_index():
    record = {"Savings": 50, "Ratio": 0.1, "Owner": 1, "Job": "Office"}
    for other in (float("nan"), None, 1.5):
        ids = POLICY.decisions([record | {"ID": 2**62 + 1}, record | {"ID": other}])["ID"]
        assert str(ids[0]) == str(2**62 + 1)
    assert POLICY.decisions(pd.DataFrame([record], pd.Index(["A7"], name="ID")))["ID"].to_list() == ["A7"]
    assert POLICY.decisions([record, None])["decision"].to_list() == ["approve", "refer"]


def test_columns_named_by_integers_are_matched_by_name():
    policy = rule_of([1, -1], -1, **{"2023": feature(), "2024": feature("unactionable")})
    table = pd.DataFrame({2024: [5.0], 2023: [5.5]})
    assert policy.score(table).tolist() == [-0.5]
    assert policy.respond(table)[2023].tolist() == pytest.approx([6])
    with pytest.raises(DataError, match="no column '2023'"):
        policy.score(table.rename(columns={2023: 2022}))


def test_any_kind_of_column_is_read():
    columns = {
        "band": (pd.cut([5, 15], [0, 10, 20]), ["(0, 10]", "(10, 20]"]),
        "interval": (pd.arrays.IntervalArray.from_breaks([0, 10, 20]), ["(0, 10]", "(10, 20]"]),
        "month": (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01", "2024-02"]),
        "sparse": (pd.arrays.SparseArray([0, 1], fill_value=0), None),
        "nullable": (pd.array([0, 1], "Int8"), None),
        "coded": (pd.Categorical([0, 1], [1, 0]), None),
        "exact": ([Decimal(0), Decimal("1.0")], None),
        "backed": (pd.array([0, 1], pd.ArrowDtype(pa.float32())), None),
    }
    for name, (values, levels) in columns.items():
        keys = feature("unactionable", **{"categories": levels} if levels else {})
        policy = rule_of([0, 1] if levels else [1], 0, **{name: keys})
        assert policy.score(pd.DataFrame({name: values})).tolist() == [0, 1], name
    policy = rule_of([1], 0, a=feature("unactionable"))
    for no_numbers in (
        pd.to_datetime([datetime.date(2024, 1, 1)]).as_unit("ns"),
        pd.to_timedelta([1]),
        [[1]],
    ):
        assert policy.decisions(pd.DataFrame({"a": no_numbers}))["decision"].to_list() == ["refer"]
    assert policy.decisions(np.ma.array([[1.0]], mask=True))["decision"].to_list() == ["refer"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are not forked")
def test_a_forked_worker_works_or_names_spawn(folder):
    script = """
import multiprocessing, pandas, upstep
policy, table = upstep.Policy.load("model.json"), pandas.read_csv("loans.csv")
def approvals(data):
    try:
        return int(policy.decide(data).sum())
    except upstep.UpstepError as error:
        return str(error)
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(approvals, [table, "loans.csv", table.to_dict("records")]).get(60), sep="\\n")
    print(approvals(table))
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert lines[:4] == [lines[7]] * 4
    assert all(line == lines[7] or "spawn" in line for line in lines[4:7])
