"""The default arithmetic meets the accuracy contract where careless float32 does not."""

import numpy as np
import pytest
import xarray as xr

import regretlab as rl


def steps(*parts):
    return np.concatenate([np.tile(np.float32(row), (length, 1)) for length, row in parts])


def hashed_uniforms(rounds):
    word = np.arange(1, 4 * rounds + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        word = (word ^ word >> np.uint64(shift)) * np.uint64(factor)
    return ((word >> np.uint64(40)) / 2**24).astype(np.float32).reshape(rounds, 4)


MEANS = steps(*[(5_000, np.where(np.arange(4) == leader, 0.3, 0.4)) for leader in range(4)])
NOISY, COINS = 2 * MEANS * hashed_uniforms(20_000), np.float32(hashed_uniforms(20_000) < MEANS)
REVERSAL = steps((200, [1, 0]), (400, [0, 1]))

# name: (forecaster, losses, budget, regret, tracking regret), the last two from float64
CASES = {
    "constant losses": (
        rl.FixedShare(0.033, 2e-5),
        steps((50_000, [0.3, 0.31]), (50_000, [0.31, 0.3])),
        *(1, -366.372878146, 133.626645017),
    ),
    "hedge comeback": (
        rl.Hedge(0.0074),
        steps((50_000, [0.3, 0.7]), (50_000, [0.83, 0.3])),
        *(1, 94.0335625599, 20094.0323705),
    ),
    "oracle comeback": (
        rl.FixedShare(0.033, 2e-5),
        steps((30_000, [0.3, 0.7]), (30_000, [0.7, 0.3]), (40_000, [0.3, 0.61])),
        *(1, -11558.7769662, -11558.7769662),
    ),
    "tiny beta": (
        rl.FixedShare(1e-7, 1e-8),
        steps((50_000, [0.3, 0.7])),
        *(0, 9995.00033862, 9995.00033862),
    ),
    "no share": (rl.FixedShare(1, 0), REVERSAL, 1, 1.46416351576, 201.464163516),
    "tiny share": (rl.FixedShare(100, 1e-30), COINS, 3, -86.0139256078, 1292.98607439),
    "infinite beta": (rl.FixedShare(np.inf, 1e-8), REVERSAL, 1, -198.499997015, 1.500002985),
    "infinite loss": (
        rl.Hedge(np.inf),
        steps((10, [1, 0]), (1, [np.inf, 0.5]), (50, [0, 1])),
        *(1, 0.5, 50.5),
    ),
    "offset": (rl.FixedShare(0.1, 2e-4), NOISY + 1e6, 3, -1331.97549933, 183.712000666),
    "scale": (rl.FixedShare(1e-7, 2e-4), NOISY * 1e6, 3, -1322754431.56, 183442965.622),
    "whole share": (rl.FixedShare(1e4, 1), REVERSAL, 1, 100, 300),
    "one of each": (rl.FixedShare(1, 0.01), steps((1, [0.3])), 1, 0, 0),
}


def allowed(losses, regret):
    spread = np.ptp(losses[np.isfinite(losses).all(axis=1)], axis=1).max()
    return 1e-3 * max(1, spread) * np.sqrt(len(losses)) + 1e-6 * np.abs(regret)


@pytest.mark.parametrize("name", CASES)
def test_tables_that_break_careless_float32(name):
    forecaster, losses, budget, *expected = CASES[name]
    result = rl.simulate(forecaster, rl.LossTable(losses), budget=budget, checkpoints=1).squeeze()
    errors = np.array([result.regret, result.tracking_regret]) - expected
    assert (np.abs(errors) <= allowed(losses, expected)).all()


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("share", [False, True])
def test_the_fast_cells_of_a_wide_sweep_agree_with_float64(share, binary):
    """Repeated rows make roundings add up, and long leads make weights underflow."""
    betas = np.geomspace(1e-5, 300, 25)
    forecaster = rl.FixedShare(betas, np.geomspace(1e-11, 0.5, 8)) if share else rl.Hedge(betas)
    rounds = 12_000 if share or binary else 300
    for seed in range(5):
        rows = np.random.default_rng(seed).random((6, 3)) ** (1 + seed)
        rows = np.float64(rows > np.median(rows)) if binary else 0.9 + rows / 10 ** (1 + seed % 3)
        losses = np.repeat(rows, rounds // 6, axis=0)
        fast, exact = (
            rl.simulate(forecaster, rl.LossTable(losses), budget=2, checkpoints=1, dtype=dtype)
            for dtype in (None, "float64")
        )
        assert (fast.precision == 32).any()
        for name in ("regret", "tracking_regret"):
            assert (abs(fast[name] - exact[name]) <= allowed(losses, exact[name])).all()


@pytest.mark.parametrize("forecaster", [rl.Hedge([0.3, 2.0]), rl.FixedShare([0.3, 2.0], 1e-3)])
def test_risks_agree_with_float64_far_into_the_tail(forecaster):
    regime = rl.Switching(3, switches=1, best=[0.2, 0.9], rest=0.5)
    options = {"rounds": 1000, "seeds": 3, "checkpoints": [500, 1000]}
    fast = rl.simulate(forecaster, regime, **options)
    exact = rl.simulate(forecaster, regime, dtype="float64", **options)
    assert (fast.precision == 32).all()
    np.testing.assert_allclose(fast.excess_risk, exact.excess_risk, rtol=1e-4)
    np.testing.assert_allclose(fast.pseudo_regret, exact.pseudo_regret, atol=1e-3)
    if isinstance(forecaster, rl.Hedge):
        assert 0 < fast.excess_risk.min() < 1e-100


def assert_within_the_contract(forecaster, regime, **options):
    options |= {"record": "losses", "checkpoints": 20, "seeds": options.get("seeds", 1)}
    fast, exact = (rl.simulate(forecaster, regime, dtype=d, **options) for d in (None, "float64"))
    assert (fast.precision == 32).any()
    spread = (exact.losses.max("expert") - exact.losses.min("expert")).max("t").clip(1)
    limit = 1e-3 * spread * np.sqrt(exact.t) + 1e-6 * abs(exact.tracking_regret)
    assert (abs(fast.tracking_regret - exact.tracking_regret) <= limit).all()


@pytest.mark.parametrize("share", [False, True])
def test_gaussian_losses_of_any_size_meet_the_contract(share):
    betas = np.geomspace(1e-4, 100, 7)
    forecaster = rl.FixedShare(betas, [1e-9, 1e-4, 0.1]) if share else rl.Hedge(betas)
    best, scale = xr.DataArray([0.5, -3, 1e6], dims="case"), [1e-4, 0.01, 1, 1e4]
    regime = rl.Switching(5, 2, best, best + 1e-3, noise="gaussian", scale=scale)
    assert_within_the_contract(forecaster, regime, rounds=20_000, seeds=2)


@pytest.mark.parametrize("beta", [np.geomspace(1e-9, 100, 12), rl.Decay([1e-3, 1])])
@pytest.mark.parametrize(("offset", "apart"), [(0, 1), (1e8, 1), (0, 1e6)])
def test_hedge_on_advice_meets_the_contract_however_large_the_numbers(beta, offset, apart):
    outcomes = np.repeat([0.3, -0.2, 0.05], 10_000)
    advice = np.broadcast_to(apart * np.array([-1, 1.0000001, 0.5]), (len(outcomes), 3))
    assert_within_the_contract(rl.Hedge(beta), rl.Forecasts(offset + advice, offset + outcomes))


def test_a_weight_too_small_for_float32_still_counts():
    infinite = steps((200, [1, 0]), (1, [np.inf, 0]), (1, [0, 0]))
    assert rl.simulate(rl.Hedge(1.0), rl.LossTable(infinite), checkpoints=1).loss == np.inf
    advice, outcomes = steps((202, [0.5, 0])), np.arange(202) == 200
    result = rl.simulate(rl.Hedge(1.0), rl.Forecasts(advice, outcomes, loss="log"), checkpoints=1)
    assert result.loss > 200 * np.log(2)
