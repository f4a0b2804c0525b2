"""A growing ensemble of AR models on US quarterly GDP growth, against one AR model on all data.

    python -m experiments.gdp --out results/gdp

The data is real GDP for 1959 to 2009 from the US Bureau of Economic Analysis, through FRED, in
statsmodels' public-domain `macrodata`. These are revised figures, not those known at the time.

Nothing in the main comparison is fitted to the scored quarters: a model is born each year,
α = 1/t, and β = 1/(2s²), the rate of a normal likelihood with the burn-in's variance s².
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import xarray as xr
from matplotlib import pyplot as plt

import regretlab as rl

BURN_IN, PERIOD = 20, 4  # quarters
MULTIPLES, SHARES = (0.1, 0.3, 1, 3, 10), (0.001, 0.01, 0.1, 1)


def gdp_growth() -> pd.Series:
    """Return quarterly growth in per cent, at an annual rate."""
    table = sm.datasets.macrodata.load_pandas().data
    quarters = pd.PeriodIndex.from_fields(
        year=table.year.astype(int), quarter=table.quarter.astype(int), freq="Q"
    )
    return 400 * np.log(table.realgdp).set_axis(quarters).diff().dropna()


def run(forecaster: rl.Forecaster, growth: pd.Series, experts: object) -> xr.Dataset:
    regime = rl.Prediction(growth.to_numpy(), experts, burn_in=BURN_IN)
    result = rl.simulate(forecaster, regime, checkpoints="all", record=["prediction"])
    return result.isel(seed=0)


def likelihood_rate(growth: pd.Series) -> float:
    return 1 / (2 * growth.iloc[:BURN_IN].var())


def forecasts(growth: pd.Series, order: int) -> pd.DataFrame:
    """Return each method's forecasts one quarter ahead. The first column is the baseline."""
    beta, pool = likelihood_rate(growth), rl.Growing(rl.AR(order), PERIOD)
    players = {
        f"AR({order}) on all past data": (rl.Hedge(beta), rl.AR(order)),
        "growing": (rl.GrowingShare(beta, rl.Decay(1, 1)), pool),
        "fresh growing": (rl.GrowingShare(beta, rl.Decay(1, 1), fresh=True), pool),
    }
    columns = {name: run(f, growth, experts).prediction for name, (f, experts) in players.items()}
    return pd.DataFrame(columns, index=growth.index[BURN_IN:])


def summary(errors: pd.DataFrame) -> pd.DataFrame:
    """Compare each method's mean square error with the baseline's.

    Squared errors are dependent, so the standard errors are Newey and West's, over a year.
    """
    rows = {}
    for name, column in errors.items():
        difference = column - errors.iloc[:, 0]
        fit = sm.OLS(difference.to_numpy(), np.ones(len(errors))).fit(
            cov_type="HAC", cov_kwds={"maxlags": 4}
        )
        rows[name] = (column.mean(), difference.mean(), fit.bse[0])
    columns = ["mean square error", "less the baseline's", "standard error"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def sensitivity(growth: pd.Series, order: int) -> pd.DataFrame:
    """Return the mean square error over a grid, whose best cell is known only in hindsight."""
    grid = rl.GrowingShare(likelihood_rate(growth) * np.array(MULTIPLES), SHARES)
    result = run(grid, growth, rl.Growing(rl.AR(order), PERIOD))
    table = (result.loss.isel(t=-1) / result.sizes["t"]).to_pandas()
    return table.set_axis(pd.Index(MULTIPLES, name="2βs²"))


def draw(growth: pd.Series, predicted: pd.DataFrame, errors: pd.DataFrame) -> plt.Figure:
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(9, 6), layout="constrained")
    dates = predicted.index.to_timestamp()
    top.plot(dates, growth[predicted.index], color="0.75", label="growth")
    for index, name in enumerate(predicted):
        top.plot(dates, predicted[name], color=f"C{index}", linewidth=1, label=name)
        bottom.plot(dates, (errors[name] - errors.iloc[:, 0]).cumsum(), color=f"C{index}")
    top.set(ylabel="per cent, annual rate", title="US real GDP growth, one quarter ahead")
    bottom.set(ylabel="summed square error,\nless that of the single model")
    top.legend(ncols=2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--order", type=int, default=2, help="of every AR model")
    parser.add_argument("--out", type=Path, default=Path("results/gdp"))
    options = parser.parse_args()
    growth = gdp_growth()
    predicted = forecasts(growth, options.order)
    errors = predicted.sub(growth[predicted.index], axis=0) ** 2
    tables = {"summary": summary(errors), "sensitivity": sensitivity(growth, options.order)}
    options.out.mkdir(parents=True, exist_ok=True)
    print(f"{len(errors)} quarters, {errors.index[0]} to {errors.index[-1]}")
    for name, table in tables.items():
        table.to_csv(options.out / f"{name}.csv")
        print(f"\n{name}\n{table.round(2)}")
    draw(growth, predicted, errors).savefig(options.out / "gdp.png", dpi=150)


if __name__ == "__main__":
    main()
