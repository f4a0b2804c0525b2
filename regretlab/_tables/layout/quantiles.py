"""Finds the columns that are quantiles or ends of intervals, from their names and their order."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from regretlab._tables.table import flag, normalise
from regretlab._util.errors import InputError
from regretlab._util.text import listing, quote

_GAP = r"[-_ .:]"
_SIZE = r"0?\.\d+|[1-9]\d(?:\.\d+)?"
_USUAL_SIZES = (0.5, 0.68, 0.8, 0.9, 0.95, 0.99)
Columns = Mapping[str, np.ndarray]


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|{_GAP})(?:{pattern})(?=$|[-_ :]|\.\D)", re.IGNORECASE)


_SIDE = rf"(?P<side>lo|low|lower|lwr|hi|high|upper|upr)(?:{_GAP}?(?:bound|ci|pi))?"
_SIZE_AFTER = _word(rf"{_SIDE}{_GAP}?(?P<size>{_SIZE})%?")
_SIZE_BEFORE = _word(rf"(?P<size>{_SIZE})%?{_GAP}{_SIDE}")
_NO_SIZE = _word(rf"{_SIDE}(?P<size>)")
_LEVEL = _word(rf"(?P<letter>quantile|ql|q|p){_GAP}?(?P<number>\d*\.\d+|\d+)%?")
_BARE = _word(r"(?P<letter>)(?P<number>\d*\.\d+|\d+) ?%?$")
_MEDIAN = _word("median")


class Quantile(NamedTuple):
    model: str
    level: float | None  # None for the end of an interval of unstated size
    side: int = 0  # of an interval: −1 or 1


def quantiles_in(columns: Columns, outcomes: np.ndarray, expected: bool) -> dict[str, Quantile]:
    """Return the columns that are quantiles. If those are `expected`, 'ses_0.1' is one."""
    quantiles = _interval_ends(columns)
    for pattern in _LEVEL, _BARE:
        stems, is_spelled = defaultdict[str, list[re.Match[str]]](list), bool(quantiles)
        for match in filter(None, (pattern.search(n) for n in columns if n not in quantiles)):
            stems[_model_name(match)].append(match)
        for stem, matches in stems.items():
            quantiles |= _levels(stem, matches, columns, outcomes, expected and not is_spelled)
    models = {quantile.model for quantile in quantiles.values()}
    for name in columns:
        if (
            name not in quantiles
            and (median := _MEDIAN.search(name))
            and _model_name(median) in models
        ):
            quantiles[name] = Quantile(_model_name(median), 0.5)
    return {name: quantiles[name] for name in columns if name in quantiles}


def _model_name(match: re.Match[str]) -> str:
    """Return a column's name without the matched part, which leaves the model's name."""
    return (match.string[: match.start()] + match.string[match.end() :]).strip("-_ .:")


def _share_in_order(levels: Mapping[str, float], columns: Columns) -> float:
    """Return the share of rows in which the columns never fall as their levels rise."""
    steps = np.diff([columns[name] for name in sorted(levels, key=levels.__getitem__)], axis=0)
    rising, falling = (steps > 0).any(axis=0), (steps < 0).any(axis=0)
    return (rising & ~falling).sum() / max((rising | falling).sum(), 1)


def _interval_end(match: re.Match[str]) -> Quantile:
    side, size = -1 if match["side"].lower()[0] == "l" else 1, float(match["size"] or 0)
    level = round(0.5 + side * (size if size < 1 else size / 100) / 2, 9)
    return Quantile(_model_name(match), level if size else None, side)


def _interval_ends(columns: Columns) -> dict[str, Quantile]:
    """Find the ends of intervals. In 'ses_0.3_lower', the number may be part of a model's name."""
    before = {
        name: _interval_end(match) for name in columns if (match := _SIZE_BEFORE.search(name))
    }
    ends, need_pair = {}, set()
    for name in columns:
        if not (match := _SIZE_AFTER.search(name) or _NO_SIZE.search(name)):
            continue
        ends[name], word = _interval_end(match), match["side"].lower()
        if name in before and not match["size"] and _model_name(match) not in columns:
            model, level, _ = before[name]
            levels = {n: end.level or 0 for n, end in before.items() if end.model == model}
            is_shared = sum(end.level == level for end in before.values()) > 1
            is_usual = round(abs(2 * levels[name] - 1), 9) in _USUAL_SIZES or is_shared
            if _share_in_order(levels, columns) > 0.9 if len(levels) > 2 else is_usual:
                ends[name] = before[name]
        is_bare = ends[name].level is None
        if is_bare and (word in ("low", "high") or (len(word) == 2 and not _model_name(match))):
            del ends[name]
        elif word in ("low", "high") or (is_bare and (len(word) == 2 or match.end() < len(name))):
            need_pair.add(name)  # 'hi_res' or 'lower Rhine', unless the other end is there too
    sides = {(end.model, end.side) for end in ends.values()}
    return {n: q for n, q in ends.items() if n not in need_pair or (q.model, -q.side) in sides}


def _levels(
    stem: str, matches: list[re.Match[str]], columns: Columns, outcomes: np.ndarray, expected: bool
) -> dict[str, Quantile]:
    """Return the columns of one stem, if their numbers are levels and not orders or rates."""
    levels, text, letter = dict[str, float](), matches[0].string, matches[0]["letter"].lower()
    for match in matches:
        number, is_per_mille = float(match["number"]), re.fullmatch(r"\d{3}", match["number"])
        is_fraction = number < 1 and "%" not in match[0]
        level = number / (1000 if letter and is_per_mille else 1 if is_fraction else 100)
        levels |= {match.string: round(level, 9)} if 0 < level < 1 else {}
    if not levels:
        return {}
    low, high = min(levels, key=levels.__getitem__), max(levels, key=levels.__getitem__)
    is_marked = "%" in text or float(matches[0]["number"]) < 1
    straddles, share = levels[low] < 0.5 <= levels[high], _share_in_order(levels, columns)
    if letter:  # 'ar_p1' and 'ar_p2' are orders, and 'q1' is a quarter
        is_round = all(
            n in (0.025, 0.975, 0.99) or (n >= 0.1 and round(100 * n, 6) % 5 == 0)
            for n in levels.values()
        )
        is_sure = (is_marked and letter != "p") or (
            (straddles or is_round) and bool(stem or low != high)
        )
    else:  # AutoGluon's are 'mean', '0.1', '0.2' and so on
        beside_point = (
            "mean" in map(normalise, columns) if not stem else "%" in text and stem in columns
        )
        is_sure = is_marked and (expected or beside_point)
        inside = (columns[low] <= outcomes) & (outcomes <= columns[high])
        if not is_sure and straddles and share > 0.9 and len(outcomes) > 4:
            is_sure = "%" in text or inside.sum() > 0.2 * np.isfinite(columns[low] + outcomes).sum()
    return {name: Quantile(stem, level) for name, level in levels.items()} if is_sure else {}


def unsuited_to_loss(quantiles: Mapping[str, Quantile], names: list[str], tau: object) -> list[str]:
    """Return the quantile columns that do not suit the loss. `tau` is a pinball loss's level."""
    taus = [level for level in np.ravel(np.asarray(tau)).tolist() if isinstance(level, int | float)]

    def suits_loss(quantile: Quantile) -> bool:
        if not taus:  # a median will do for a model that has no other point forecast
            return quantile.level == 0.5 and (quantile.model or "mean") not in names
        if quantile.level is None:
            return any(quantile.side * (level - 0.5) > 0 for level in taus)
        return any(abs(quantile.level - level) < 1e-9 for level in taus)

    return [name for name, quantile in quantiles.items() if not suits_loss(quantile)]


def by_model_and_level(
    quantiles: Mapping[str, Quantile], coverage: float | None
) -> dict[tuple[str, float], str]:
    """Map (model, level) to a column's name. `coverage` (%) is for intervals that state none."""
    columns: dict[tuple[str, float], str] = {}
    for name, (model, level, side) in quantiles.items():
        if level is None:
            if coverage is None:
                raise InputError(
                    f"Column {quote(name)} does not say how much its interval is meant to cover. "
                    f"Give that in per cent, as in {flag('coverage', '80')}."
                )
            level = round(0.5 + side * coverage / 200, 9)
        if (twin := columns.setdefault((model or "forecast", level), name)) != name:
            raise InputError(
                f"Columns {listing([twin, name])} are both the {level:g} quantile of one model. "
                f"Rename one, or give {flag('ignore', repr(name))}."
            )
    return columns
