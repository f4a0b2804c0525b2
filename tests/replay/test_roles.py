"""Each column's role, in the layouts that hubs, surveys and backtests write."""

import string

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import regretlab as rl
from regretlab._replay.knowledge import knowledge_of
from regretlab._replay.request import request_for

RATE = 0.05
WEEKS = pd.date_range("2031-01-04", periods=24, freq="7D")
MODELS = ["ets", "arima", "theta"]


def read(source, **options):
    return request_for(source, **{"outcome": "y"} | options).read()


def roles(source, **options):
    table = read(source, **options).table
    return {name: str(role.kind) for role, names in table.roles.items() for name in names}


def losses_of(forecasts, outcomes, level):
    errors = forecasts - outcomes
    return errors**2 if level is None else np.maximum((1 - level) * errors, -level * errors)


def total_losses(forecasts, outcomes, known, level):
    """Return what the plain average and Hedge lose, if row t knows the first known[t] rows."""
    asleep = np.isnan(forecasts)
    losses = np.nan_to_num(losses_of(forecasts, outcomes[:, None], level))
    past = np.cumsum([0 * losses[0], *losses], axis=0)[known]
    weights = softmax(np.where(asleep, -np.inf, -RATE * past), axis=1)
    predictions = np.nanmean(forecasts, axis=1), np.nansum(weights * forecasts, axis=1)
    return np.array([losses_of(own, outcomes, level).sum() for own in predictions])


def scores(source, **options):
    """Score the rows, the experts and the knowledge that a replay would play."""
    history = read(source, **options)
    known, total = knowledge_of(history, 0, 1).known, np.zeros(2)
    for run, rows in enumerate(map(slice, history.starts, history.ends)):
        level = None if history.taus is None else history.taus[run]
        own = history.values[rows], history.outcomes[rows], known[rows] - rows.start
        total += total_losses(*own, level)
    return total


def panel(seed=0, series=1, horizons=(1,), levels=(None,), gaps=False):
    """Return a row for each series, step, horizon, level and model, and the right scores."""
    rng, rows, total = np.random.default_rng(seed), [], np.zeros(2)
    size = 10.0 ** rng.integers(0, 3)
    for place in range(series):
        outcomes = (size * (place + 1) + rng.normal(size=20).cumsum() + 10).round(2)
        for horizon in horizons:
            steps = np.arange(horizon, horizon + 16)
            points = outcomes[steps, None] + rng.normal(rng.normal(size=3), 1, (16, 3))
            if gaps:
                points[:5, 0] = points[11:, 1] = np.nan
            for level in levels:
                forecasts = (points + 4 * ((level or 0.5) - 0.5)).round(2)
                known = np.maximum(np.arange(16) - horizon + 1, 0)
                total += total_losses(forecasts, outcomes[steps], known, level)
                for (at, model), value in np.ndenumerate(forecasts):
                    step = steps[at]
                    rows.append((place, step, horizon, level, MODELS[model], value, outcomes[step]))
    columns = ["place", "step", "horizon", "level", "model", "value", "y"]
    return pd.DataFrame(rows, columns=columns).dropna(subset="value"), total


def wide(**columns):
    """Return one series of three forecasts, with some more columns."""
    long, _ = panel()
    frame = long.pivot(index=["step", "y"], columns="model", values="value").reset_index()
    return frame.drop(columns="step").assign(date=WEEKS[:16]).assign(**columns)


QUARTERS = pd.period_range("2026Q2", periods=24, freq="Q")
MONTHS = pd.period_range("1987-07", periods=24, freq="M")
SPELLINGS = {
    "ISO": WEEKS.strftime("%Y-%m-%d"),
    "day first": WEEKS.strftime("%d/%m/%Y"),
    "run together": WEEKS.strftime("%Y%m%d"),
    "2026:Q1": QUARTERS.strftime("%Y:Q%q"),
    "2026:01": QUARTERS.strftime("%Y:0%q"),
    "1969.1": QUARTERS.strftime("%Y.%q"),
    "1969.25": [f"{q.year + (q.quarter - 1) / 4}" for q in QUARTERS],
    "1Q26": QUARTERS.strftime("%qQ%y"),
    "1987:01": MONTHS.strftime("%Y:%m"),
    "1987.01": [str(float(month)) for month in MONTHS.strftime("%Y.%m")],
    "202601": MONTHS.strftime("%Y%m"),
    "2026 Jan": MONTHS.strftime("%Y %b"),
    "2030H2": [f"{2030 + half // 2}H{half % 2 + 1}" for half in range(1, 25)],
}


def drawn_table(seed):
    """Return a table in a random layout, order and spelling, under names that mean nothing."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def word():
        return "".join(rng.choice([*string.ascii_lowercase], 7))

    series, horizons = pick(1, 3), pick((1,), (3,), (1, 2, 3))
    levels = pick((None,), (None,), (0.1, 0.5, 0.9))
    frame, expected = panel(seed, series, horizons, levels, gaps=pick(True, False))
    dates = np.array(SPELLINGS[pick(*SPELLINGS)])
    frame = frame.assign(
        date=dates[frame["step"]],
        issued=dates[frame["step"] - frame["horizon"]],
        place=np.array(pick(["north", "south", "east"], [4101, 5205, 7310]))[frame["place"]],
        model=frame["model"].map({model: word() for model in MODELS}),
    )
    labels = ["date", *["place"] * (series > 1)]
    if horizons != (1,):
        labels += pick(["issued"], ["issued", "horizon"])
    spread = pick([], ["model"])
    if levels != (None,) and pick(True, False):
        form = pick("q{:g}", "{:g}", "{:.1%}")
        frame["level"], spread = frame["level"].map(form.format), [*spread, "level"]
    elif levels != (None,):
        frame["level"], labels = frame["level"] * pick(1, 100), [*labels, "level"]
    labels += ["model"] * ("model" not in spread)
    if spread:
        frame["name"] = (
            frame[spread].agg(" ".join, axis=1) if "model" in spread else "x " + frame["level"]
        )
        frame = frame.pivot(
            index=["step", *labels, "y"], columns="name", values="value"
        ).reset_index()
    else:
        frame = frame[["step", *labels, "y", "value"]]
    keys = ["step", *labels[1:]]
    frame = frame.sort_values([*rng.permutation(keys)], ascending=pick(True, False))
    frame = frame.drop(columns="step").sample(frac=1, axis=1, random_state=rng)
    return frame.rename(columns={name: word() for name in [*labels, "value"]}), expected


def test_every_layout_order_and_spelling_gives_the_same_scores_or_a_refusal(tmp_path):
    refused = []
    for seed in range(SEEDS := 120):
        frame, expected = drawn_table(seed)
        frame.to_csv(tmp_path / "t.csv", index=False)
        try:
            source = tmp_path / "t.csv" if seed % 2 else pd.read_csv(tmp_path / "t.csv")
            found = scores(source, quantiles=any(" " in name for name in frame))
        except rl.InputError as error:
            refused.append(f"seed {seed}: {error}")
        else:
            np.testing.assert_allclose(found, expected, err_msg=f"seed {seed}")
    assert len(refused) <= SEEDS / 10, "\n".join(refused)


def hub(levels=(0.025, 0.25, 0.5, 0.75, 0.975), **options):
    long, expected = panel(series=3, horizons=(1, 2, 3), levels=levels, gaps=True, **options)
    frame = pd.DataFrame(
        {
            "model_id": long["model"],
            "reference_date": WEEKS[long["step"] - long["horizon"]],
            "target": "wk inc flu hosp",
            "horizon": long["horizon"],
            "location": np.array(["06", "25", "US"])[long["place"]],
            "location_name": np.array(["West", "East", "All"])[long["place"]],
            "population": np.array([39_000_000, 7_000_000, 330_000_000])[long["place"]],
            "target_end_date": WEEKS[long["step"]],
            "output_type": "quantile",
            "output_type_id": long["level"],
            "value": long["value"],
            "y": long["y"],
        }
    )
    return frame.sort_values(["model_id", "reference_date"]), expected


def test_a_hub_with_several_series_horizons_levels_and_kinds_of_output(tmp_path):
    frame, expected = hub()
    medians = frame[frame["output_type_id"] == 0.5]
    others = [
        medians.assign(output_type=kind, output_type_id=label, value=value)
        for kind, label, value in [("mean", None, 7), ("pmf", "low", 0.3), ("cdf", 0.25, 0.1)]
    ]
    pd.concat([frame, *others]).to_csv(tmp_path / "t.csv", index=False)
    for source in frame, tmp_path / "t.csv", frame.drop(columns="reference_date"):
        np.testing.assert_allclose(scores(source), expected)
    assert list(read(frame).runs) == ["location", "horizon", "quantile"]
    assert read(frame, loss="absolute").values.shape == (3 * 3 * 16, 3)


def test_models_that_report_on_different_days_share_a_horizon():
    frame, expected = hub((None,))
    late = frame["model_id"].map({"ets": 0, "arima": 1, "theta": 2})
    frame["reference_date"] += pd.to_timedelta(late, "D")
    frame = frame.rename(columns={"reference_date": "forecast_date"})
    frame = frame.drop(columns=["output_type", "output_type_id"])
    np.testing.assert_allclose(scores(frame), expected)
    np.testing.assert_allclose(scores(frame.drop(columns="horizon")), expected)
    named = frame.assign(target=frame["horizon"].astype(str) + " wk ahead inc death")
    np.testing.assert_allclose(scores(named), expected)


def survey(**options):
    long, expected = panel(gaps=True, **options)
    made = QUARTERS[long["step"] - long["horizon"]]
    frame = pd.DataFrame(
        {
            "YEAR": made.year,
            "QUARTER": made.quarter,
            "ID": long["model"].map({"ets": 20, "arima": 65, "theta": 12}),
            "INDUSTRY": long["model"].map({"ets": 1, "arima": 2, "theta": 2}),
            "horizon": long["horizon"],
            "UNEMP": long["value"],
            "y": long["y"],
        }
    )
    return frame.sort_values(["YEAR", "QUARTER", "ID"]), expected


@pytest.mark.parametrize("horizons", [(1,), (1, 2, 3)])
def test_a_survey_dated_by_its_year_and_quarter(horizons):
    frame, expected = survey(horizons=horizons)
    np.testing.assert_allclose(scores(frame), expected)
    assert sorted(read(frame).names) == ["12", "20", "65"]


def test_what_describes_a_forecaster_is_no_fold_or_forecast():
    frame, expected = survey()
    np.testing.assert_allclose(scores(frame.drop(columns="horizon")), expected)


def test_a_long_table_is_played_as_its_wide_form_is():
    long = wide().melt(["date", "y"], var_name="who").sample(frac=1, random_state=0)
    found, expected = (rl.replay(t, "y", forecasters=rl.Hedge(RATE)) for t in (long, wide()))
    pd.testing.assert_frame_equal(found.predictions, expected.predictions)
    np.testing.assert_allclose(found.scores["total loss"][["plain average", "hedge"]], scores(long))
    assert found.roles["role"].to_dict() == {
        "y": "outcome",
        "value": "forecast",
        "date": "date",
        "who": "model",
    }
    assert "same date and outcome" in repr(found)


def knows(source, **options):
    history = read(source, **options)
    return (knowledge_of(history, 0, 1).known - history.starts[history.run]).tolist()


FOLDS = np.arange(16) // 4


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (wide(k=FOLDS), {}),
        (wide(k=4 - FOLDS), {}),
        (wide(k=FOLDS)[::-1], {}),
        (wide(k=FOLDS).drop(columns="date"), {}),
        (wide(k=FOLDS).drop(columns="date")[::-1], {"row_order": "reverse"}),
        (wide(k=FOLDS).melt(["date", "k", "y"]), {}),
        (wide(split=[f"part {fold}" for fold in FOLDS]), {}),
        (wide(k=FOLDS * 7), {"issued": "k"}),
        (wide(k=WEEKS[4 * FOLDS] - pd.Timedelta("7D")), {}),
        (wide(step=np.arange(16) % 4 + 1), {}),
    ],
)
def test_rows_of_a_fold_do_not_see_each_other(frame, options):
    assert knows(frame, **options) == (4 * FOLDS).tolist()
    assert sorted(read(frame, **options).names) == sorted(MODELS)


def test_folds_that_overlap_are_separated_by_horizon():
    long, expected = panel(horizons=(1, 2, 3))
    long = long.assign(date=WEEKS[long["step"]], k=long["step"] - long["horizon"] + 1)
    np.testing.assert_allclose(scores(long[["k", "model", "date", "value", "y"]]), expected)


def test_a_horizon_is_known_by_the_outcomes_that_come_again():
    long, expected = panel(horizons=(1, 2, 3))
    long = long.assign(made=WEEKS[long["step"] - long["horizon"]], k=long["horizon"])
    frame = long[["made", "k", "model", "value", "y"]].rename(columns={"made": "date"})
    np.testing.assert_allclose(scores(frame), expected)


def test_whole_numbers_as_cutoffs_or_as_a_running_count():
    steps = np.arange(16) + 100
    assert knows(wide(date=steps, cutoff=steps - 3)) == [0, 0, *range(14)]
    both = pd.concat(
        [wide(step=steps - 100, shop="a"), wide(step=steps - 100, shop="b", y=-OUTCOME)]
    )
    assert knows(both) == [*range(16)] * 2
    assert knows(wide(split=["train"] * 8 + ["test"] * 8)) == [*range(16)]


def test_horizons_count_working_days():
    long, expected = panel(horizons=(1, 2, 3))
    days = pd.bdate_range("2031-01-03", periods=24)
    long = long.assign(ds=days[long["step"]], cutoff=days[long["step"] - long["horizon"]])
    np.testing.assert_allclose(scores(long[["cutoff", "model", "ds", "value", "y"]]), expected)


NOISE = np.random.default_rng(5).normal(size=16)
OUTCOME = wide()["y"]


@pytest.mark.parametrize(
    "column",
    [
        WEEKS[:16].month,
        WEEKS[:16].year,
        np.arange(16) + 300,
        np.arange(16) * 5000,
        1e6 * NOISE,
        np.random.default_rng(1).integers(5000, 9000, 16),
        WEEKS[:16] + pd.Timedelta("6D"),
        pd.Timestamp("2040-01-01"),
        [f"note {k}" for k in range(16, 0, -1)],
    ],
    ids=["month", "year", "count", "steps", "huge", "id", "week's end", "saved on", "text"],
)
def test_other_columns_change_no_score(column):
    np.testing.assert_allclose(scores(wide(x=column)), scores(wide()))
    assert roles(wide(x=column))["x"] == "left out"


def test_the_start_of_a_period_and_another_zone_are_no_dates_of_issue():
    hours = pd.date_range("2031-01-01", periods=16, freq="h")
    for frame in (
        wide(month=WEEKS[:16].to_period("M").start_time),
        wide(date=hours, time_utc=hours - pd.Timedelta("3h")),
    ):
        assert knows(frame) == [*range(16)]


@pytest.mark.parametrize(
    "column",
    [
        OUTCOME + 40 * NOISE,
        3 * OUTCOME,
        OUTCOME[::-1].to_numpy(),
        OUTCOME.mean(),
        round(OUTCOME.mean()),
        OUTCOME.round().shift(4)[4 * FOLDS].to_numpy(),
        round(OUTCOME.mean()) + 2 * np.arange(16),
    ],
    ids=["noisy", "biased", "unrelated", "constant", "whole", "seldom renewed", "a trend"],
)
def test_a_poor_or_constant_forecast_is_a_forecast(column):
    assert "x" in read(wide(x=column)).names


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (0.0, "far from outcomes"),
        (OUTCOME * 1000, "far from outcomes"),
        (OUTCOME * 10 + 50 * NOISE, "far from outcomes"),
        (OUTCOME, "nearly equals"),
        (OUTCOME + 0.03 * NOISE, "nearly equals"),
        (OUTCOME + 3 * (np.arange(16) > 12), "nearly equals"),
        (np.repeat([0, 1, 2], [3, 8, 5]), "in blocks.*--issued"),
        (np.arange(16) % 4 + 1, "starts again.*--update-every 4"),
    ],
)
def test_a_column_in_doubt_is_asked_about(column, message):
    frame = wide(x=column)
    with pytest.raises(rl.InputError, match=f"Column 'x'.*{message}"):
        read(frame)
    assert "x" in read(frame, keep="x").names
    assert read(frame, experts=["x", "ets"]).names == ("ets", "x")
    np.testing.assert_allclose(scores(frame, ignore="x"), scores(wide()))


def long(**columns):
    return wide().melt(["date", "y"], var_name="who").assign(**columns)


@pytest.mark.parametrize(
    ("frame", "message", "options"),
    [
        (long(who=np.repeat([1, 2, 3], 16)), "'who' varies.*--model", {"model": "who"}),
        (long(other=lambda t: t["value"] + 1), "'value', 'other'.*--experts", {"experts": "value"}),
        (long().drop(columns="date").rename(columns={"who": "model"}), "need dates", None),
        (
            wide(date=1990 + np.arange(16)).sample(frac=1, random_state=0),
            "not in its order.*--date-column 'date'",
            {"date_column": "date", "row_order": "date"},
        ),
        (long(who=lambda t: t["who"].mask(t.index == 3, "ARIMA")), "may be the model", None),
        (long().drop(columns="who"), "same outcome.*--model", None),
        (pd.concat([long(), long()[:1]]), "Row 49 is a second forecast", None),
        (long(y=lambda t: t["y"] + (t.index == 20)), "Row 21.*another row of its date", None),
        (wide(x=WEEKS[3:19]), "'x' holds dates after.*--date-column", {"ignore": "x"}),
        (wide(x=pd.Timestamp("2020-01-01")), "'x' holds dates before.*--issued", {"ignore": "x"}),
        (wide(cutoff=[f"FY31/P{k}" for k in FOLDS]), "'cutoff' is named as", {"ignore": "cutoff"}),
        (long(who=np.repeat(["1 wk ahead", "2 wk ahead", "x"], 16)), "'who' varies", None),
        (wide(run_id=FOLDS), "'run_id' numbers blocks.*--issued", {"ignore": "run_id"}),
        (wide(horizon=3), "'horizon' seems to be a horizon", {"ignore": "horizon"}),
        (
            wide(date=[f"{c}-term" for c in "abcdefghijklmnop"]),
            "--row-order",
            {"row_order": "file"},
        ),
        (
            wide(x=[f"FY31/P{k}" for k in range(16)]).drop(columns="date")[::-1],
            "'x' seems to order the rows",
            {"row_order": "reverse"},
        ),
    ],
)
def test_doubt_names_the_option_that_settles_it(frame, message, options):
    with pytest.raises(rl.InputError, match=message):
        read(frame)
    if options:
        np.testing.assert_allclose(scores(frame, **options), scores(wide()))


def test_unread_periods_that_rise_confirm_the_order():
    frame = wide(date=[f"FY31/P{k}" for k in range(16)])
    for source in frame, frame.melt(["date", "y"]):
        np.testing.assert_allclose(scores(source), scores(wide()))


def test_a_long_table_is_not_sorted_by_a_count_that_starts_again():
    frame = long(week=np.tile((np.arange(16) + 44) % 52 + 1, 3)).drop(columns="date")
    with pytest.raises(rl.InputError, match="--row-order"):
        read(frame)
    np.testing.assert_allclose(scores(frame, row_order="file"), scores(wide()))


def test_stated_roles_in_a_config(tmp_path):
    frame, expected = hub()
    frame.assign(score=frame["value"] + 1).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.toml").write_text(
        '[regime]\nfile = "t.csv"\noutcome = "y"\nexperts = ["value"]\nmodel = "model_id"\n'
        'level = "output_type_id"\nissued = "reference_date"'
    )
    np.testing.assert_allclose(scores(tmp_path / "t.toml"), expected)
    with pytest.raises(rl.InputError, match="'y' is given as"):
        read(frame, model="y")


def test_an_ignored_column_plays_no_part():
    frame = pd.concat([wide(shop=1), wide(shop=2, y=OUTCOME + 1)]).sort_values("date")
    assert read(frame).is_batch
    assert read(frame, ignore="shop").table.notes == read(frame.drop(columns="shop")).table.notes
    assert knows(wide(cutoff=WEEKS[0]), ignore="cutoff") == [*range(16)]


def test_many_empty_columns_get_one_line():
    frame = wide().reindex(columns=[*wide(), *(f"id{k}" for k in range(123))])
    (line,) = read(frame).table.left_out_notes
    assert "and 117 more: it is empty" in line


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("index", [None, "when"])
@pytest.mark.parametrize(
    "ends", [[(0.6, "lower"), (0.6, "upper")], [(0.2,), (0.8,)], [("20%",), ("80%",)]]
)
def test_a_header_of_several_rows(tmp_path, suffix, index, ends):
    points = wide().set_index("date").rename_axis(index)
    columns = {(m, *ends[side]): points[m] + 2 * side - 1 for m in MODELS for side in (0, 1)}
    frame = pd.DataFrame(columns | {("y", *[""] * len(ends[0])): points["y"]})
    (frame.to_csv if suffix == "csv" else frame.to_excel)(tmp_path / f"t.{suffix}")
    for source in frame, tmp_path / f"t.{suffix}":
        history = read(source)
        assert (history.names, history.taus.tolist()) == (tuple(MODELS), [0.2, 0.8])
        np.testing.assert_allclose(history.layout.values[1], points[MODELS] + 1)
        assert list(history.table.dates) == list(points.index)


def test_numbers_in_names_are_levels_only_if_the_columns_are_in_order():
    ordered = wide(m_10=OUTCOME - 2 + NOISE, m_90=OUTCOME + 2 + NOISE)
    assert sorted(read(ordered).names) == sorted(MODELS)
    assert len(read(ordered.assign(m_90=OUTCOME - 2 - NOISE)).names) == 5
    lagging = {"ses_0.1": OUTCOME - 6 + NOISE, "ses_0.9": OUTCOME - 3 + NOISE}
    assert len(read(wide(**lagging)).names) == 5


@pytest.mark.parametrize("name", ["mean", "Total", "Max Mara"])
@pytest.mark.parametrize("order", ["model", "t"])
def test_a_model_that_is_named_like_a_summary_keeps_its_rows(tmp_path, name, order):
    points = wide().drop(columns="date").rename(columns={"theta": name})
    long = points.assign(t=range(1, len(points) + 1)).melt(["t", "y"], var_name="model")
    long = long.sort_values("t", kind="stable") if order == "t" else long
    long[["model", "t", "y", "value"]].to_csv(tmp_path / "t.csv", index=False)
    history = read(tmp_path / "t.csv")
    assert set(history.names) == {"ets", "arima", name}
    np.testing.assert_allclose(history.values, points[list(history.names)])


def test_subtotals_are_skipped_however_many_there_are(tmp_path):
    points = wide().drop(columns="date")
    points.insert(0, "part", [f"part {row}x" for row in string.ascii_lowercase[: len(points)]])
    blocks = [points.iloc[rows] for rows in np.array_split(np.arange(len(points)), 4)]
    totals = [block[["y", *MODELS]].sum().to_frame().T.assign(part="Total") for block in blocks]
    stacked = pd.concat([part for pair in zip(blocks, totals, strict=True) for part in pair])
    stacked.to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_allclose(read(tmp_path / "t.csv").values, read(wide()).values)


def test_a_column_of_hours_orders_the_rows_of_a_date():
    points = wide()
    rows = np.arange(len(points))
    hourly = points.assign(date=WEEKS[rows // 6], hour=rows % 6)
    shuffled = hourly.sample(frac=1, random_state=0).reset_index(drop=True)
    for history in read(hourly[::-1]), read(shuffled, row_order="date"):
        np.testing.assert_allclose(history.values, points[list(history.names)])
    with pytest.raises(rl.InputError, match="not in order of time"):
        read(hourly.sort_values(["date", "hour"], ascending=[True, False]))
    from_22 = read(hourly.assign(hour=(rows % 6 + 22) % 24))
    np.testing.assert_allclose(from_22.values, points[list(from_22.names)])
