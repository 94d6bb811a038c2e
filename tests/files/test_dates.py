from datetime import date, datetime

import polars as pl
import pytest

from upstep import DataError
from upstep.files.dates import NO_DATE, read_dates, without_times

DAYS = [datetime(2019, 12, 31, 23, 59, 58), datetime(2021, 3, 4, 5, 6, 7), datetime(2024, 2, 29)]


def read(cells, order=None):
    cells = without_times(pl.Series(cells))
    return list(map(read_dates(cells.unique(maintain_order=True), order).get, cells))


@pytest.mark.parametrize(
    "written",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S+01:00", " %d.%m.%Y "),
        *("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%m/%d/%Y %I:%M %p", "%d-%b-%y", "%d %B %Y", "%B %d, %Y"),
        *("%d%b%Y", "%d%b%Y:%H:%M:%S"),
    ],
)
def test_days_as_people_write_them(written):
    assert read([day.strftime(written) for day in DAYS]) == [20191231, 20210304, 20240229]


@pytest.mark.parametrize("written", ["%Y-%m", "%Y%m", "%m/%Y", "%b-%Y", "%b-%y", "%B %Y"])
def test_a_month_is_its_last_day(written):
    assert read([day.strftime(written) for day in DAYS]) == [20191231, 20210331, 20240229]


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (DAYS[:1], [20191231]),
        ([date(2021, 3, 4), None], [20210304, NO_DATE]),
        ([20210304.0, float("nan")], [20210304, NO_DATE]),
        ([2021], [20211231]),
        ([44259, 44260], [20210304, 20210305]),
        ([44259.75], [20210304]),
        (["2021Q1", "Q3 2021", "NaT", "n/a"], [20210331, 20210930, NO_DATE, NO_DATE]),
        (["2021-03-04", "13/03/2021", "4/3/2021"], [20210304, 20210313, 20210304]),
        (["01/01/2021", "02/02/2021"], [20210101, 20210202]),
    ],
)
def test_other_kinds_of_cell(cells, days):
    assert read(cells) == days


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/03/2021", "01/04/2021"], "may be 2021-03-01 or 2021-01-03.*--date-order dmy"),
        (["25/03/21"], "--date-order dmy or --date-order ymd"),
        (["13/03/2021", "03/13/2021"], "'03/13/2021' has its day, month and year in another order"),
        (["2021-02-30"], "not a date"),
        (["soon"], "'soon' is not a date"),
        ([1234], "not a date"),
    ],
)
def test_doubt_is_refused(cells, cause):
    with pytest.raises(DataError, match=cause):
        read(cells)


def test_a_stated_order_settles_doubt():
    assert [read(["03/04/05"], order)[0] for order in ("dmy", "mdy", "ymd")] == [20050403, 20050304, 20030405]
