"""Upper confidence bounds, with sliding-window and discounted variants."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import boxcox

from regretlab import FastForm, InputError, NoBound, Setting, View, field
from regretlab._learners.bandits.ranged import Averaging
from regretlab._learners.bandits.ties import tie_breakers
from regretlab._maths.arms import at_arm, is_arm, random_least
from regretlab._maths.value import Number, Numeric, State

_CLASSIC_EXPLORATION = 4.0


class UCB1State(NamedTuple):
    totals: jax.Array  # [arms], of losses, which are scaled to [0, 1] if they have a range
    pulls: jax.Array  # [arms]
    t: jax.Array  # the round about to be played

    @classmethod
    def empty(cls, arms: int) -> "UCB1State":
        return cls(jnp.zeros(arms), jnp.zeros(arms), jnp.ones((), int))

    def added(self, arm: jax.Array, loss: jax.Array) -> "UCB1State":
        played = is_arm(arm, len(self.pulls))
        return UCB1State(self.totals + jnp.where(played, loss, 0), self.pulls + played, self.t + 1)


class WindowState(NamedTuple):
    within: UCB1State  # of the rounds in the window
    arms: jax.Array  # [window], with round t at t mod window; −1 before that
    losses: jax.Array  # [window]


class UCB1(Averaging):
    """UCB1: plays the arm whose mean loss could plausibly be least, for stochastic bandits.

    It plays each arm once, and then the arm with the least mean loss − √(a ln t/(2N)), where N
    counts the arm's plays. Ties are broken at random. On IID losses in [0, 1] with gaps Δ, mean
    pseudo-regret is at most Σ [8 ln n/Δ + (1 + π²/3) Δ] at a = 4 (Auer, Cesa-Bianchi and Fischer,
    2002), and at most Σ [2a ln n/Δ + a/(a − 2)] for any a > 2 (Bubeck and Cesa-Bianchi, 2012).

    For noise of standard deviation σ the bonus is multiplied by σ, which at a = 4 makes it the
    usual σ√(2 ln t/N). The bound is then about Σ 16σ² ln n/Δ. The manual gives it in full.

    If feedback is up to M rounds late, an arm has up to M plays still to be counted, and the chance
    of a misleading mean is at most that of M rounds earlier. Together these add 2MΣΔ to the bound.

    Attributes:
        exploration: a. The default, 4, gives the classic bonus √(2 ln t/N).
        window: how many of the last rounds count, for arms that change. By default all do.
        discount: in place of `window`, a factor such that the round of s rounds ago counts
            discount^(s−1) times. With either, t is 1 + ΣN, and there is no bound (after Garivier
            and Moulines, 2011).
        loss_range: (low, high); by default the regime's. The bonus is multiplied by its width.
        sigma: σ, in place of a range; by default the regime's, if its noise is Gaussian.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.UCB1(), rl.IID([0.2, 0.7]), rounds=1000, seeds=20)
        >>> last = result.sel(t=1000)
        >>> round(last.bound.item(), 1), bool(last.pseudo_regret.mean() < last.bound)
        (112.7, True)
    """

    exploration: Number = field(default=_CLASSIC_EXPLORATION, low=0, high=1e100)
    _: KW_ONLY
    window: int | None = field(default=None, low=1)
    discount: Number = field(default=None, low=0, high=1)

    bound_on = "pseudo_regret"
    bound_needs_range = False
    knows_delay = True

    def init(self, arms: int) -> State:
        state = UCB1State.empty(arms)
        if self.window is None:
            return state
        return WindowState(state, jnp.full(self.window, -1), jnp.zeros(self.window))

    def play(self, state: State, view: View) -> jax.Array:
        state = state if self.window is None else state.within
        t = 1 + state.pulls.sum() if self._forgets else state.t.astype(state.pulls.dtype)
        squared_bonus = self.exploration / 2 * jnp.log(t)
        lowest = (state.totals - self._scale * jnp.sqrt(squared_bonus * state.pulls)) / state.pulls
        lowest = jnp.where(state.pulls > 0, lowest, -jnp.inf)
        return random_least(lowest, tie_breakers(view.key), self._scale)

    def update(self, state: State, arm: jax.Array, loss: jax.Array) -> State:
        if self.window is not None:
            return _slide_window(state, arm, self._observed(loss))
        if self.discount is not None:
            state = UCB1State(self.discount * state.totals, self.discount * state.pulls, state.t)
        return UCB1State.added(state, arm, self._observed(loss))

    def for_setting(self, setting: Setting) -> Self:
        if self.window is not None and self.discount is not None:
            raise InputError("UCB1 takes a window or a discount, not both")
        window = self.window and min(self.window, setting.rounds)
        return super().for_setting(setting)._replace(window=window)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        if not self._forgets:
            fast = _CachedUCB1(self.exploration, loss_range=self.loss_range, sigma=self.sigma)
            yield FastForm(fast, "float64")

    @property
    def _forgets(self) -> bool:
        return self.window is not None or self.discount is not None

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if self.sigma is None and not setting.gaussian:
            self._check_guarantee(setting)
        if self._forgets:
            raise NoBound("UCB1's bound is for a rule that forgets nothing")
        if (gaps := setting.gaps) is None:
            raise NoBound("UCB1's bound is for the regime IID, whose gaps are known")
        if self.sigma is not None or setting.gaussian:
            return self._sub_gaussian_bound(gaps, setting, t)
        gaps, a = gaps / self._width, self.exploration
        inverse_gaps = np.where(gaps > 0, 1 / gaps, 0).sum(-1)
        classic = (1 + np.pi**2 / 3) * gaps.sum(-1)
        general = np.where(a > 2, (gaps > 0).sum(-1) * a / (a - 2), np.nan)
        constant = np.where(a == _CLASSIC_EXPLORATION, classic, general)
        late = 2 * (setting.delay + setting.update_every - 1) * gaps.sum(-1)
        return self._width * (2 * a * np.log(t) * inverse_gaps + constant + late)

    def _sub_gaussian_bound(self, gaps: np.ndarray, setting: Setting, t: np.ndarray) -> Numeric:
        """Return the bound of Lattimore and Szepesvári's Theorem 8.1, for this rule's bonus.

        A worse arm is played only if the best arm's index is ε too high, or its own is Δ − ε too
        low. On average those happen at most `best_too_high`/ε² and `worse_too_low`/(Δ − ε)² times,
        and the best ε gives the cube. Bounded noise is sub-Gaussian, with σ half the width of its
        range.
        """
        if not (setting.gaussian or setting.bounded):
            raise NoBound("the noise is not known to be Gaussian or bounded")
        noise = np.asarray(setting.noise if setting.gaussian else setting.width / 2)
        assumed = self.exploration / 4 * (self._width if self.sigma is None else self.sigma) ** 2
        missing_rounds, squared_bonus = (
            setting.delay + setting.update_every - 1,
            assumed * np.log(t),
        )
        power = assumed / np.where(noise > 0, noise, 1) ** 2
        best_too_high = 2 * noise**2 * (1 + boxcox(t, 1 - power))
        worse_too_low = 2 * (
            squared_bonus + (missing_rounds + 1) * noise * (np.sqrt(np.pi * squared_bonus) + noise)
        )
        inverse_gaps = np.where(gaps > 0, 1 / gaps, 0).sum(-1)
        plays = (np.cbrt(best_too_high) + np.cbrt(worse_too_low)) ** 3
        return plays * inverse_gaps + (2 + 3 * missing_rounds) * gaps.sum(-1)


class _CachedState(NamedTuple):
    counts: UCB1State
    means: jax.Array  # [arms]; −∞ for one that was never played
    inverse_roots: jax.Array  # [arms], 1/√N


class _CachedUCB1(Averaging):
    """UCB1's fast form, which caches each arm's mean and 1/√N and updates only the played arm's."""

    exploration: Number

    def init(self, arms: int) -> _CachedState:
        return _CachedState(UCB1State.empty(arms), jnp.full(arms, -jnp.inf), jnp.zeros(arms))

    def play(self, state: _CachedState, view: View) -> jax.Array:
        squared_bonus = self.exploration / 2 * jnp.log(state.counts.t.astype(state.means.dtype))
        lowest = state.means - self._scale * jnp.sqrt(squared_bonus) * state.inverse_roots
        return random_least(lowest, tie_breakers(view.key), self._scale)

    def update(self, state: _CachedState, arm: jax.Array, loss: jax.Array) -> _CachedState:
        counts, loss, played = state.counts, self._observed(loss), is_arm(arm, len(state.means))
        inverse = 1 / (at_arm(counts.pulls, arm) + 1)
        return _CachedState(
            counts.added(arm, loss),
            jnp.where(played, (at_arm(counts.totals, arm) + loss) * inverse, state.means),
            jnp.where(played, jnp.sqrt(inverse), state.inverse_roots),
        )


def _slide_window(state: WindowState, arm: jax.Array, loss: jax.Array) -> WindowState:
    """Return the state with the oldest round in the window replaced by this one."""
    (totals, pulls, t), place = state.within, state.within.t % len(state.arms)
    leaves = is_arm(state.arms[place], len(pulls))
    pulls = pulls - leaves
    totals = jnp.where(pulls > 0, totals - jnp.where(leaves, state.losses[place], 0), 0)
    within = UCB1State(totals, pulls, t).added(arm, loss)
    return WindowState(within, state.arms.at[place].set(arm), state.losses.at[place].set(loss))
