"""Fixed share's excess risk: a bound on its mean, its path without noise, and its floor.

Round t is played from the weights after `seen` rounds, which is t − 1 unless feedback is late.
Within a segment both curves follow a linear recursion. Powers of its matrix reach any round in
logarithmic time, and only a schedule has to be followed round by round.
"""

from collections.abc import Iterator

import numpy as np

from regretlab.theory._arithmetic import Floats, log, times
from regretlab.theory._risk.experts import Experts, Integers, NoCurve, Schedule, blocks
from regretlab.theory._risk.hedge import excess_of

MOST_STEPS = 200_000
_MOST_STEPPED_NUMBERS = 10**9
_MOST_GROUPS_SQUARED = 128
_LEAST_LINEAR_SHARE = 1e-100  # products of two such shares stay far above underflow
_POWERS = 64  # how many values of θ the bound tries


def floor(experts: Experts, alpha: Schedule, t: Integers, seen: Integers) -> Floats:
    """Return the excess risk that the share alone causes, below which no run can go."""
    return np.minimum(alpha(seen + 1), 1) * (experts.gaps(t) @ (experts.sizes * experts.prior))


def noise_free(
    experts: Experts, beta: Schedule, alpha: Schedule, t: Integers, seen: Integers
) -> Floats:
    """Return the excess risk of fixed share when it is played on the risks themselves."""
    has_prior = experts.prior > 0
    prior = (experts.sizes * experts.prior)[has_prior]
    constant = not (beta.power or alpha.power) and len(prior) <= _MOST_GROUPS_SQUARED
    linear = constant and alpha.scale * prior.min() >= _LEAST_LINEAR_SHARE
    if not linear:
        _check_steps(seen.max(), len(prior))
    wanted, place = np.unique(seen + 1, return_inverse=True)
    weights, paths = prior if linear else log(prior), []
    for start, end, rounds in _segments(experts, wanted):
        risks = experts.risks(start)[has_prior]
        steps = np.append(rounds, end) - start
        if linear:
            share = min(alpha.scale, 1)
            mixing = (1 - share) * np.eye(len(prior)) + share * prior[:, None]
            matrix = mixing * np.exp(-times(beta.scale, risks - risks.min()))
            path = _powers_applied(matrix[None], weights[None], steps, normalise=True)[0]
        else:
            path = _stepped_logs(
                weights, log(prior), risks - risks.min(), beta, alpha, start, steps
            )
        weights = path[-1]
        paths.append(path[:-1] if linear else np.exp(path[:-1]))
    return (np.concatenate(paths)[place] * experts.gaps(t)[:, has_prior]).sum(-1)


def bound(experts: Experts, beta: Schedule, alpha: Schedule, t: Integers, seen: Integers) -> Floats:
    """Bound the mean excess risk, by bounding each weight's ratio to that of the best expert."""
    wanted, place = np.unique(seen + 1, return_inverse=True)
    return excess_of(experts, t, _weight_bounds(experts, beta, alpha, wanted, wanted)[place])


def summed_bound(experts: Experts, beta: Schedule, alpha: Schedule, t: Integers) -> Floats:
    """Bound the mean pseudo-regret, by a bound on the excess risk in each block of rounds."""
    first, last = blocks(experts, t)
    each = excess_of(experts, first, _weight_bounds(experts, beta, alpha, first, last))
    return np.cumsum(each * (last - first + 1))[np.searchsorted(last, t)]


def _segments(experts: Experts, rounds: Integers) -> Iterator[tuple[int, int, Integers]]:
    """Yield each segment's first round, the round that it must be played to, and its `rounds`."""
    starts = experts.starts[experts.starts <= rounds[-1]]
    within = np.split(rounds, np.searchsorted(rounds, starts[1:]))
    yield from zip(starts, [*starts[1:], rounds[-1]], within, strict=True)


def _check_steps(rounds: int, numbers: int) -> None:
    most = min(MOST_STEPS, _MOST_STEPPED_NUMBERS // numbers)
    if rounds > most:
        raise NoCurve(
            "with a schedule, a tiny share or very many distinct experts, fixed share's curves go "
            f"round by round, for at most {most:,} rounds"
        )


def _powers_applied(
    matrices: Floats, vectors: Floats, steps: Integers, normalise: bool = False
) -> Floats:
    """Return matrix^step @ vector [batch, steps, size], by repeated squaring."""
    products = np.repeat(vectors[:, None], len(steps), axis=1)
    for bit in range(int(steps.max()).bit_length()):
        moving = (steps >> bit) & 1 == 1
        products[:, moving] = products[:, moving] @ matrices.mT
        matrices = matrices @ matrices
        if normalise:
            products, matrices = (
                products / products.sum(-1, keepdims=True),
                matrices / matrices.max(),
            )
    return products


def _stepped_logs(
    logs: Floats,
    log_prior: Floats,
    gaps: Floats,
    beta: Schedule,
    alpha: Schedule,
    start: int,
    steps: Integers,
) -> Floats:
    """Return the log weights [steps, groups] of fixed share, played from round `start` on."""
    rounds = start + np.arange(steps[-1])
    rates, shares = np.minimum(beta(rounds), 1e300), np.minimum(alpha(rounds + 1), 1)
    cooling, kept, given = (rounds / (rounds + 1)) ** beta.power, log(1 - shares), log(shares)
    path = []
    for before, step in zip([0, *steps], steps, strict=False):
        for at in range(before, step):
            logs = log_prior + cooling[at] * (logs - rates[at] * gaps - log_prior)
            logs = np.logaddexp(
                logs + (kept[at] - np.logaddexp.reduce(logs)), log_prior + given[at]
            )
        path.append(logs)
    return np.array(path)


def _weight_bounds(
    experts: Experts, beta: Schedule, alpha: Schedule, first: Integers, last: Integers
) -> Floats:
    """Bound each mean weight [blocks, groups], in all the rounds of a block."""
    if beta.power:
        raise NoCurve("fixed share's bound is for a constant beta")
    bounds = np.ones((len(first), len(experts.sizes)))
    for start, _, rounds in _segments(experts, first):
        if len(rounds):
            in_segment = experts.segment(first) == experts.segment(rounds[0])
            with np.errstate(all="ignore"):
                bounds[in_segment] = _bounds_in_segment(
                    experts, beta.scale, alpha, start, rounds, last[in_segment]
                )
    return np.where(experts.prior > 0, bounds, 0)


def _bounds_in_segment(
    experts: Experts, beta: float, alpha: Schedule, start: int, first: Integers, last: Integers
) -> Floats:
    """Bound the mean weights [blocks, groups] within the segment that begins in round `start`.

    Let ρ be an expert's weight over the best one's, and ρ' that ratio after a round's losses. The
    share then makes it at most ρ' + a·(1 + Σρ'), with a = α·prior/(1 − α). For θ in (0, 1], x^θ is
    subadditive and a weight is at most ρ^θ, so a linear recursion bounds the moments E ρ^θ.
    """
    best, risks = experts.best(start), experts.risks(start)
    sizes = experts.sizes - (np.arange(len(risks)) == best)
    rivals = np.flatnonzero((sizes > 0) & (experts.prior > 0))
    bounds = np.ones((len(first), len(risks)))
    if not len(rivals) or not experts.prior[best] or not experts.widest_gap:
        return bounds
    traits = np.stack([risks[rivals], experts.prior[rivals]], axis=1)
    kinds, kind_of = np.unique(traits, axis=0, return_inverse=True)
    counts, (rival_risks, prior) = np.bincount(kind_of.ravel(), sizes[rivals]), kinds.T

    def log_factors(tilts: Floats) -> Floats:
        rival_cumulant, best_risk = experts.noise.cumulant(rival_risks, -tilts), risks[best]
        return (
            rival_cumulant
            + experts.noise.cumulant(best_risk, tilts)
            - tilts * (rival_risks - best_risk)
        )

    # A power helps only while it makes some ratio shrink.
    tilts = np.geomspace(1e-9, 1, 256)[:, None] * experts.noise.steepest_tilt(experts.widest_gap)
    shrinking = (log_factors(tilts) < 0).any(-1)
    steepest = min(beta, tilts[shrinking].max(initial=tilts.min()))
    fractions = np.arange(1, _POWERS + 1)[:, None] / _POWERS
    powers = fractions * (steepest / beta if beta else 1)
    # The last entry of each vector stands for the best expert, whose ratio is 1.
    factors = np.pad(np.exp(log_factors(fractions * steepest)), [(0, 0), (0, 1)], constant_values=1)
    inflow, spread = factors * np.append(counts, 1), np.pad(prior**powers, [(0, 0), (0, 1)])

    def odds(t: Integers | int) -> Floats:
        share = np.minimum(alpha(t), 1)
        return (share / (1 - share)) ** powers

    def step(moments: Floats, shared: Floats) -> Floats:
        total = moments @ inflow[:, :, None]
        return moments * factors[:, None] + total * shared[:, :, None] * spread[:, None]

    ratios = prior if start == 1 else np.ones_like(prior) / min(alpha(start), 1)
    moments = np.pad((ratios / experts.prior[best]) ** powers, [(0, 0), (0, 1)], constant_values=1)
    if not alpha.power and len(kinds) <= _MOST_GROUPS_SQUARED:
        identity = np.broadcast_to(
            np.eye(len(kinds) + 1), (_POWERS, len(kinds) + 1, len(kinds) + 1)
        )
        path = _powers_applied(step(identity, odds(1)).mT, moments, first - start)
    else:
        _check_steps(first[-1], moments.size)
        ceiling = np.append(np.full(len(kinds), 1 / experts.prior[best]), np.nan)
        state, steps = moments[:, None], []
        for before, reached in zip([start, *first], first, strict=False):
            for t in range(before + 1, reached + 1):
                state = step(state, odds(t))
                if t <= start + 1000:  # a share that starts near 1 makes the recursion overflow
                    state = np.fmin(state, (ceiling / min(alpha(t), 1)) ** powers[:, :, None])
            steps.append(state)
        path = np.concatenate(steps, axis=1)
    if np.any(last > first):  # what one round multiplies the moments by bounds all later rounds
        growth = (step(path, odds(first + 1)) / path).max(-1, keepdims=True)
        path = path * growth ** (last - first)[:, None]
    bounds[:, rivals] = np.fmin.reduce(path, axis=0)[:, kind_of.ravel()]
    return bounds
