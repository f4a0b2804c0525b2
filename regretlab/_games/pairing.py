"""Chooses the game that a learner and a regime play, by their kinds of feedback."""

from regretlab._games.convex import ConvexGame
from regretlab._games.episodes import EpisodeGame
from regretlab._games.full_information import FullInformation
from regretlab._games.one_arm import BanditGame
from regretlab._games.scored import ScoredGame
from regretlab._games.zero_sum import ZeroSum
from regretlab._protocol.learner import Learner
from regretlab._protocol.regime import Regime
from regretlab._util.errors import InputError, unknown

_GAME_OF_FEEDBACK: dict[str, type[ScoredGame]] = {
    "full": FullInformation,
    "bandit": BanditGame,
    "contextual": BanditGame,
    "linear": BanditGame,
    "episodic": EpisodeGame,
    "self-play": ZeroSum,
    "gradient": ConvexGame,
}
_EXAMPLE_OF_FEEDBACK = {
    "contextual": "Contextual",
    "linear": "LinearBandit",
    "episodic": "Episodic",
    "gradient": "Convex",
}


def game_for(learner: Learner, regime: Regime) -> type[ScoredGame]:
    """Return the class of game for this pair, or raise `InputError` if they cannot play."""
    if learner.feedback_kind == "full" and "gradient" in regime.feedback_kinds:
        return ConvexGame  # the gradient's coordinates are its experts' losses
    if learner.feedback_kind not in [k for k in _GAME_OF_FEEDBACK if k in regime.feedback_kinds]:
        for owner, kinds in ((learner, [learner.feedback_kind]), (regime, regime.feedback_kinds)):
            for kind in [kinds] if isinstance(kinds, str) else kinds:
                if str(kind) not in _GAME_OF_FEEDBACK:
                    problem = unknown("kind of feedback", kind, _GAME_OF_FEEDBACK)
                    raise InputError(f"{type(owner).__name__} names an {problem}")
        example = _EXAMPLE_OF_FEEDBACK.get(learner.feedback_kind, "IID")
        raise InputError(
            f"{type(learner).__name__} needs {learner.feedback_kind} feedback, as from {example}, "
            f"but {type(regime).__name__} gives only {' or '.join(regime.feedback_kinds)} feedback"
        )
    return _GAME_OF_FEEDBACK[learner.feedback_kind]
