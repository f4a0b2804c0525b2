"""Writes the top of a replay's page: the table's sizes, and which forecaster did best."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from regretlab._replay.baselines import AVERAGE, Entry
from regretlab._replay.comparison import Replay, p_text
from regretlab._replay.history import History
from regretlab._replay.page_rows import rows_of
from regretlab._replay.scores import COVERAGE, RELATIVE, TESTS, TOTAL
from regretlab._report.document import Replayed
from regretlab._util.text import number

_LEVEL = 0.05


def page_of(history: History, entries: Mapping[str, Entry], result: Replay) -> Replayed:
    """Return the title, sizes, headline and rows that a replay's page shows."""
    layout = history.layout
    facts = {"scored rows": int(history.by_level(history.scored).any(axis=1).sum())}
    if len(layout.keys.columns):
        facts["pooled series" if history.pooled else "series"] = len(layout.keys)
    if layout.levels is not None:
        facts["quantile levels"] = len(layout.levels)
    return Replayed(
        "A table of losses" if layout.outcome is None else f"Forecasts of {layout.outcome}",
        {name: f"{count:,}" for name, count in (facts | {"experts": len(history.names)}).items()},
        _finding(history, result),
        rows_of(history, result, entries),
    )


def _finding(history: History, result: Replay) -> tuple[str, str, str]:
    """Return the winner, the headline and the detail, in the measure of the table of scores."""
    scores, measure = result.scores, result.scores.columns[0]
    winner, *others = scores[TOTAL][[*result.results]].sort_values(kind="stable").index
    score, ratio = (scores[name][winner] for name in (measure, RELATIVE))
    side = "against"
    if math.isfinite(ratio) and ratio != 1:
        side = f"{abs(ratio - 1):.1%} {'less' if ratio < 1 else 'more'} than"
    has = f"has the least {measure} of the forecasters:" if others else f"has {measure}"
    average = number(scores[measure][AVERAGE])
    headline = f"{winner} {has} {number(score)}, {side} the plain average's {average}."
    sentences = [*_significance(scores[TESTS[AVERAGE]][winner], len(others) + 1)]
    count = len(np.unique(history.layout.series[history.at[history.scored]]))
    if result.series_scores is not None and count > 1:
        totals = result.series_scores.iloc[:, len(history.layout.keys.columns) :][TOTAL]
        ahead = np.sum(totals[winner].to_numpy() < totals[AVERAGE].to_numpy())
        sentences.append(f"{winner} beats the plain average in {ahead:,} of {count:,} series.")
    for name in [name for name in scores.columns if name.startswith(COVERAGE)][:1]:
        interval = f"{name.removeprefix(COVERAGE).strip()} interval"
        sentences.append(
            f"The {interval} of {winner} holds {scores[name][winner]:.1%} of the outcomes."
        )
    sentences += [f"Next comes {one}, with {number(scores[measure][one])}." for one in others[:1]]
    sentences.append("This is one history, and another period may rank them otherwise.")
    return winner, headline, " ".join(sentences)


def _significance(p: float, forecasters: int) -> Iterator[str]:
    if math.isnan(p):
        yield "There is no test of that difference, so it may be chance."
        return
    text = p_text(p)
    test = f"p {text.replace('<', '< ') if '<' in text else f'= {text}'}, by a Diebold–Mariano test"
    if p >= _LEVEL:
        yield f"That difference is not significant at the 5% level ({test})."
    elif p * forecasters < _LEVEL:
        yield f"That difference is significant at the 5% level ({test})."
    else:
        yield (
            f"That difference is significant at the 5% level by itself ({test}), but not once the "
            f"choice among {forecasters} forecasters is allowed for."
        )
