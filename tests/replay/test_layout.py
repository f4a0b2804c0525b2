"""What is made of a table's columns, and what each row may know. Nothing here is compiled."""

import datetime
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import regretlab as rl
from regretlab._config.data_files import Files
from regretlab._replay.knowledge import knowledge_of, rows_or_span
from regretlab._replay.request import request_for
from regretlab._tables.layout import quantiles

DAYS = pd.date_range("2024-01-01", periods=6)


def table(**columns):
    frame = pd.DataFrame(columns)
    return frame.join(
        pd.DataFrame(np.random.default_rng(0).random((len(frame), 3)), columns=[*"yab"])
    )


def grid(**levels):
    return table(**pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(False))


def read(source, **options):
    return request_for(source, outcome="y", **options).read()


def knows(source, delay=0, update_every=1, **options):
    """How many rows of its run each row knows."""
    history = read(source, **options)
    rule = rows_or_span("delay", delay, 0), rows_or_span("update_every", update_every, 1)
    return (knowledge_of(history, *rule).known - history.starts[history.run]).tolist()


def by_name(names, expected):
    """Which names are those of quantiles, if their values say nothing."""
    return quantiles.quantiles_in(dict.fromkeys(names, np.ones(1)), np.ones(1), expected)


def by_model_and_level(names, coverage):
    return quantiles.by_model_and_level(by_name(names, True), coverage)


def not_points(names, tau):
    return quantiles.unsuited_to_loss(by_name(names, False), names, tau)


def windows(step, dates=DAYS):
    """Two series, forecast two steps ahead from every `step`-th date."""
    rows = [
        (i, dates[at], dates[at + h], h) for i in "uv" for at in range(0, 4, step) for h in (1, 2)
    ]
    return table(**pd.DataFrame(rows, columns=["unique_id", "cutoff", "ds", "h"]))


@pytest.mark.parametrize("by_date", [True, False])
@pytest.mark.parametrize("times", [DAYS, range(1000, 1006)], ids=["dates", "steps"])
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("unique_id", [101, 205, 310]),
        ("item_id", [2**55, 2**55 + 1]),
        ("store", [1, 2, 3]),
        ("country", ["NA", "DE"]),
        ("code", ["007", "7"]),
    ],
)
def test_series_are_found_in_frames_and_files(tmp_path, name, labels, times, by_date):
    frame = grid(**{name: labels, "ds": times})
    saved = frame.sort_values("ds", kind="stable") if by_date else frame
    saved.to_csv(tmp_path / "t.csv", index=False)
    for source in saved, saved.astype({name: "category"}), tmp_path / "t.csv":
        history = read(source)
        assert history.runs.to_dict("list") == {name: labels}
        assert history.names == ("a", "b")
        np.testing.assert_array_equal(history.outcomes, frame["y"])


def test_series_may_have_several_labels_and_uneven_lengths():
    history = read(grid(ds=DAYS, shop=[1, 2], item=[*"pq"]))
    assert history.runs.to_dict("list") == {"shop": [1, 1, 2, 2], "item": [*"pqpq"]}
    assert read(grid(ds=DAYS, region=[*"pq"])[1:]).rounds.tolist() == [6, 5]


def test_each_series_is_put_in_order():
    frame = grid(unique_id=["u", "v"], ds=DAYS)
    np.testing.assert_array_equal(read(frame.iloc[np.r_[5:-1:-1, 11:5:-1]]).outcomes, frame["y"])
    shuffled = frame.iloc[[1, 0, *range(2, 12)]]
    with pytest.raises(rl.InputError, match=r"Row 2.*--row-order"):
        read(shuffled)
    np.testing.assert_array_equal(read(shuffled, row_order="date").outcomes, frame["y"])


def test_an_id_splits_series_that_share_no_date():
    for frame in table(unique_id=[*"uuuvvv"], ds=DAYS), table(unique_id=[*"uuuvvv"]):
        assert read(frame).run.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (grid(ds=DAYS, shop=[1, 2], item=[*"pq"]), {"series": "item"}, "each value of 'shop'"),
        (grid(ds=DAYS, region=[1, 2])[3:], {}, "--series 'region'.*--pooled"),
        (table(ds=DAYS.repeat(2), home=[*"pqrstupqrstu"]), {}, "--series 'home'"),
        (grid(year=[2024, 2025, 2026], part=[1, 2, 3, 4]), {}, "--series 'part'.*'quarter'"),
        (grid(ds=DAYS, horizon=[1, 2]), {}, "--series 'horizon'.*--delay"),
        (grid(ds=DAYS, shop=["p", " "]), {"series": "shop"}, "Row 2.*series is not known"),
        (grid(ds=DAYS, shop=[*"pq"]), {"series": "shp"}, "Did you mean 'shop'"),
        (table(ds=DAYS), {"series": "y"}, "'y' is given as outcome and series"),
        (windows(1), {"ignore": "cutoff", "series": "unique_id"}, "'h' seems to be a horizon"),
        (windows(1).drop(columns=["ds", "h"]), {}, "'cutoff' says when forecasts were made"),
        (table(shop=[*"pqpq"]), {"series": "shop", "pooled": True}, "needs the rows' dates"),
        (table(ds=DAYS), {"pooled": "no"}, "pooled must be true or false"),
        (table(ds=DAYS), {"quantiles": True}, "No column is named as a quantile"),
        (table(ds=DAYS), {"quantiles": True, "loss": "absolute"}, "drop --loss"),
        (table(ds=DAYS), {"quantiles": True, "coverage": 0.9}, "in per cent"),
        (table(ds=DAYS), {"coverage": 90}, "goes with --quantiles"),
        (table(a_lower=[0.5, 0.1]), {"quantiles": True}, "'a_lower' does not say.*--coverage"),
        (
            table(a_p10=[0.5, 0.1]),
            {"ignore": [*"ab"], "loss": "square"},
            "Every forecast is a quantile",
        ),
    ],
)
def test_doubt_is_refused_by_name(frame, options, message):
    with pytest.raises(rl.InputError, match=message):
        read(frame, **options)


def autumn():
    times = pd.date_range("2024-10-26 20:00", periods=40, freq="15min", tz="Europe/Paris")
    return table(ds=times.tz_localize(None).sort_values(), zone=times.strftime("%Z"))


@pytest.mark.parametrize(
    "frame",
    [
        grid(date=DAYS, hour=[1, 2, 3]),
        autumn(),
        table(ds=DAYS[[0, 1, 1, 2, 3, 4]], note=["ok", "ok", "new", "ok", "ok", "ok"]),
        table(ds=DAYS.repeat(2), count=[0, 1, 2, 3, 4, 5] * 2),
    ],
    ids=["hours", "clock change", "one twice", "counts"],
)
def test_other_repeated_dates_stay_one_series_and_are_reported(frame):
    history = read(frame)
    assert not history.is_batch
    assert any("A date is repeated" in note for note in history.table.notes)


def test_run_does_not_pool_series_or_take_intervals_for_experts(tmp_path):
    grid(ds=DAYS, unique_id=[1, 2]).to_csv(tmp_path / "long.csv", index=False)
    with pytest.raises(rl.InputError, match="2 series, told apart by 'unique_id'"):
        Files(tmp_path).forecasts({"file": "long.csv", "outcome": "y"})
    table(ds=DAYS, a_p10=0.5).to_csv(tmp_path / "one.csv", index=False)
    assert Files(tmp_path).forecasts({"file": "one.csv", "outcome": "y"})["names"] == ("a", "b")
    keys = {"file": "one.csv", "outcome": "y", "experts": ["b"]}
    assert Files(tmp_path).forecasts(keys)["names"] == ("b",)


@pytest.mark.parametrize("dates", [DAYS, range(6)], ids=["dates", "steps"])
def test_a_row_knows_nothing_after_its_cutoff(dates):
    assert knows(windows(2, dates)) == [0, 0, 2, 2] * 2
    history = read(windows(1, dates))
    assert history.names == ("a", "b")
    assert history.index.name == "ds"
    assert history.runs.to_dict("list") == {"unique_id": [*"uuvv"], "horizon": [1, 2, 1, 2]}
    assert knows(windows(1, dates)) == [0, 1, 2, 3, 0, 0, 1, 2] * 2
    assert knows(windows(1, dates), pooled=True) == np.repeat([0, 2, 4, 6, 0, 0, 2, 4], 2).tolist()


def test_a_cutoff_on_the_first_date_of_its_window_is_not_known():
    assert knows(table(ds=DAYS, cutoff=DAYS[::3].repeat(3))) == [0, 0, 0, 3, 3, 3]


@pytest.mark.parametrize(
    ("value", "meant"),
    [
        ("30s", "30 seconds"),
        ("15min", "15 minutes"),
        ("24h", "24 hours"),
        ("1.5h", "90 minutes"),
        ("D", "1 day"),
        (" 2 W ", "2 weeks"),
        ("1M", "1 month"),
        ("2Q", "2 quarters"),
        ("1Y", "1 year"),
        ("0D", "0"),
        (" 3 ", "3"),
        (timedelta(hours=48), "2 days"),
        (pd.Timedelta(hours=36), "36 hours"),
        (np.timedelta64(90, "s"), "90 seconds"),
        (timedelta(0), "0"),
    ],
)
def test_each_way_to_give_a_span(value, meant):
    assert str(rows_or_span("delay", value, 0)) == meant


@pytest.mark.parametrize(
    "value",
    ["1B", "1W-MON", "0.5s", "9" * 30 + "D", timedelta(days=-1), np.timedelta64("NaT", "s")],
)
def test_other_offsets_are_no_spans(value):
    with pytest.raises(rl.InputError, match="or a span"):
        rows_or_span("delay", value, 0)


def test_pooled_rows_wait_for_whole_dates():
    frame = grid(unique_id=[*"uv"], ds=DAYS[:4]).drop(index=1)
    assert knows(frame, pooled=True) == [0, 0, 2, 3, 3, 5, 5]
    assert knows(frame, 1, pooled=True) == knows(frame, "1D", pooled=True) == [0, 0, 0, 2, 2, 3, 3]


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
def test_days_follow_the_local_clock_across_gaps(tmp_path, start):
    times = pd.date_range(start, periods=120, freq="h", tz="Europe/Berlin").delete([0, 30, 31, 96])
    wall, frame = times.tz_localize(None), table(time=times)
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in frame, tmp_path / "t.csv":
        assert knows(source, 0, "1D") == [(wall.date < day).sum() for day in wall.date]
    noons = wall.normalize() - pd.Timedelta(hours=12)
    assert knows(frame, "12h", datetime.timedelta(1)) == [(wall < noon).sum() for noon in noons]
    assert knows(frame, "24h") == [(times < now - pd.Timedelta(hours=24)).sum() for now in times]
    assert knows(frame, 0, "1h") == [*range(len(times))]


def test_weeks_and_months_follow_the_calendar():
    days = pd.date_range("2024-01-24", periods=45)
    for span, period in ("1W", "W"), ("1M", "M"), ("Q", "Q"):
        periods = days.to_period(period)
        assert knows(table(ds=days), 0, span) == [(periods < own).sum() for own in periods]
    months = table(ds=pd.date_range("2024-01", periods=8, freq="ME"))
    assert knows(months, "2M") == knows(months, "2") == [0, 0, 0, 1, 2, 3, 4, 5]


def test_a_row_without_an_outcome_still_counts_towards_a_period():
    frame = table(ds=DAYS)
    frame.loc[1, "y"] = np.nan
    assert knows(frame, 0, 3) == [0, 0, 0, 3, 3, 3]


@pytest.mark.parametrize(
    ("frame", "late", "message"),
    [
        *((table(ds=DAYS), {"delay": v}, "or a span") for v in ["1m", "-1D", "", "999Y", [1, 2]]),
        (table(ds=DAYS), {"update_every": "0D"}, "or a span"),
        (table(ds=DAYS), {"update_every": 0}, "at least 1"),
        (table(ds=DAYS), {"delay": "-1"}, "at least 0"),
        (grid(ds=DAYS, hour=[1, 2]), {"delay": "2h"}, "no time of day"),
        (table(note=[*"pq"]), {"delay": "1D"}, "needs a column of dates"),
        (table(ds=["01/02/2024", "01/03/2024"]), {"delay": "1D"}, "--date-order"),
        (table(ds=DAYS[::-1]), {"delay": "1D", "row_order": "file"}, "in order of date"),
    ],
)
def test_bad_lateness_is_named(frame, late, message):
    with pytest.raises(rl.InputError, match=message):
        knows(frame, **late)


@pytest.mark.parametrize(
    "pair",
    [
        *("m-lo-80 m-hi-80", "m_q0.1 m_q0.9", "m_p10 m_p90", "m_lower m_upper", "m_Q10 m_Q90"),
        *("m_lower_80 m_upper_80", "m_80_lower m_80_upper", "m.lo.80 m.hi.80", "lower_m upper_m"),
        *("m_ql0.1 m_ql0.9", "q0.1_m q0.9_m", "m_quantile_0.1 m_quantile_0.9", "m_q100 m_q900"),
        *("m_lwr m_upr", "m_lower_bound m_upper_bound", "m_low_0.8 m_high_0.8"),
    ],
)
def test_spellings_of_quantiles(pair):
    low, high = pair.split()
    names = ["m", low, high, "m-median"]
    assert by_model_and_level(names, 80) == {
        ("m", 0.1): low,
        ("m", 0.9): high,
        ("m", 0.5): names[3],
    }
    assert not_points(names, None) == names[1:]
    assert not_points(names, 0.9) == [low, "m-median"]


def test_names_that_only_look_like_quantiles():
    names = "low high lo hi_res median ar_p1 ar_p2 ma_q1 ses_0.1 0.5 high_52 lower_Rhine p10"
    assert not_points(names.split(), None) == []
    assert not_points(["m_p10", "m_p50", "m_p90"], None) == ["m_p10", "m_p90"]
    assert not_points(["mean", "0.1", "0.5"], None) == ["0.1", "0.5"]
    assert [*by_model_and_level(["ses_0.3", "ses_0.3-lo-90"], None)] == [("ses_0.3", 0.05)]
    with pytest.raises(rl.InputError, match=r"both the 0\.1 quantile"):
        by_model_and_level(["m_p10", "m-lo-80"], None)


def test_intervals_are_left_out_aloud_unless_kept():
    frame = table(**{"a-lo-90": [0.5, 0.1], "a-hi-90": [0.7, 0.9]})
    assert read(frame).names == ("a", "b")
    assert "Left out 'a-lo-90', 'a-hi-90'" in read(frame).table.left_out_notes[-1]
    assert read(frame, keep="a-hi-90").names == ("a-hi-90", "a", "b")
