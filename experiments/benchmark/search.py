"""Times points against a grid of as many cells, and the adding of values to a stored study."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

import regretlab as rl
from experiments.benchmark.measure import Row, seconds, warm_seconds
from regretlab._config.config import load_config

CONFIG = Path(__file__).parents[2] / "configs" / "search.toml"
_BETAS, _ALPHAS = (0.05, 20), (1e-6, 0.1)


def rows() -> Iterator[Row]:
    for backend in ("native", "xla"):
        yield from _config_against_grids(backend)
        yield _instances(backend)
        yield _many_points(backend)
    yield _growth("2 rates added to 32", 1e-3, rounds=10_000, seeds=1024)
    yield _growth("2 rates added to 32 × 16", np.geomspace(*_ALPHAS, 16), rounds=100_000, seeds=64)


def _against(what: str, points: Callable[[], object], grid: Callable[[], object]) -> Row:
    ours, theirs = warm_seconds(points, 2), warm_seconds(grid, 2)
    detail = f"{ours:.2f} s against {theirs:.2f} s"
    return Row(what, ours / theirs, "× a grid", at_most=2, detail=detail)


def _config_against_grids(backend: str) -> Iterator[Row]:
    """Time the config's points against grids of 256 cells over the same ranges."""
    config = load_config(CONFIG)
    run = partial(rl.simulate, regime=config.regime, backend=backend, **config.options)
    adam = {"b1": np.linspace(0, 0.95, 4), "b2": np.linspace(0, 0.999, 4)}
    adam["eps"] = np.geomspace(1e-8, 1, 4)
    grids = {
        "fixed_share": rl.FixedShare(np.geomspace(*_BETAS, 16), np.geomspace(*_ALPHAS, 16)),
        "adam": rl.Optax("adam", np.geomspace(1e-3, 1, 4), "projection", **adam),
    }
    for label, grid in grids.items():
        points = config.forecasters[label]
        what = f"search.toml, 256 points of {label}, {backend}"
        yield _against(what, partial(run, points), partial(run, grid))


def _instances(backend: str) -> Row:
    means = np.random.default_rng(0).uniform(0.1, 0.9, (256, 16))
    instances = rl.IID(xr.DataArray(means, dims=["instance", "expert"]))
    grid = rl.IID(experts=16, best=np.linspace(0.1, 0.4, 16), rest=np.linspace(0.5, 0.9, 16))
    run = partial(rl.simulate, rl.Hedge(), rounds=2000, seeds=64, backend=backend)
    return _against(f"256 random instances, {backend}", partial(run, instances), partial(run, grid))


def _many_points(backend: str) -> Row:
    points = rl.FixedShare(**rl.sobol(100_000, beta=_BETAS, alpha=_ALPHAS))
    grid = rl.FixedShare(np.geomspace(*_BETAS, 400), np.geomspace(*_ALPHAS, 250))
    options = {"rounds": 1000, "seeds": 4, "checkpoints": 8, "backend": backend}
    run = partial(rl.simulate, regime=rl.Switching(16, 4), **options)
    return _against(f"100,000 points, {backend}", partial(run, points), partial(run, grid))


def _growth(what: str, alpha: float | np.ndarray, rounds: int, seeds: int) -> Row:
    """Time adding two rates to a stored study, against running all of it into a new folder.

    Both times include writing results.nc.
    """
    betas = np.geomspace(*_BETAS, 34)

    def run(betas: np.ndarray, out: Path) -> float:
        rule, regime = rl.FixedShare(betas, alpha), rl.Switching(16, 4)
        return seconds(partial(rl.simulate, rule, regime, rounds=rounds, seeds=seeds, out=out))

    with TemporaryDirectory() as path:
        folder = Path(path)
        run(np.delete(betas, [10, 20]), folder / "stored")
        copies = [shutil.copytree(folder / "stored", folder / f"grown{turn}") for turn in range(2)]
        added = min(run(betas, copy) for copy in copies)
        whole = min(run(betas, folder / f"whole{turn}") for turn in range(2))
    detail = f"{added:.2f} s against {whole:.2f} s"
    return Row(what, added / whole, "of the whole", at_most=0.33, detail=detail)
