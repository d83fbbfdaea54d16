"""The rule `outliers`: an episode that is unlike the others. Medians say what is usual."""

import functools
import re
from collections.abc import Iterator

import numpy as np

from specnest._arrays.lazy import LazyArray
from specnest._base.bounds import Array
from specnest.datasets._report import DataWarning, Finding
from specnest.datasets._rules.base import Survey, Visit, name_elements
from specnest.datasets._rules.watching import Figures

_FEWEST_EPISODES = 3  # of two, neither is the odd one
_FEWEST_CONSTANTS = 10
_FAR = 3  # widths of the usual range, beyond that range
_GAP = 1.5  # widths of the range of all ordinary episodes, beyond that range
_SMALLER = 15  # times, as radians are 57 times smaller than degrees
_STUCK = 1e-3  # of the usual movement, which leaves room for a sensor's noise
_MOSTLY = 0.9  # the share of episodes in which an element must move, for a still one to be odd
_FEWEST_FROZEN = 3  # elements
_FEWEST_ROWS = {True: 4, False: 20}  # to call floats, or integers, stuck
_WILD_OUTCOME = 1e4  # times the usual reward, or 1
_DEGREES = 180 / np.pi

# By the last word of their key. Counters grow with an episode's length and place.
_COUNTERS = re.compile(r"(^|[^a-z])(index|idx|id|seed|steps?|t|time|timestamps?|timesteps?)$")
# These rightly stay the same in an episode that fails, and leap in one that succeeds or crashes.
_OUTCOMES = re.compile(r"reward|success|done|terminal|terminat|truncat|timeout|discount|^is_")


def check_not_empty(visit: Visit) -> Iterator[Finding]:
    """In LeRobot that is a fault already."""
    arrays = [leaf.stored for leaf in visit.leaves if isinstance(leaf.stored, LazyArray)]
    rows = {array.shape[0] for array in arrays if array.shape}
    if visit.has_fellows and visit.timing is None and rows == {0}:
        detail = "it has no rows; remove the episode"
        yield DataWarning.at(visit.episode.source, (), "length", detail)


def check_outliers(survey: Survey) -> Iterator[Finding]:
    for figures in survey.figures.values():
        key = str(figures.path[-1]).lower() if figures.path else ""
        if len(figures.sources) >= _FEWEST_EPISODES and not _COUNTERS.search(key):
            with np.errstate(all="ignore"):
                found = list(_odd_episodes(figures, is_outcome=bool(_OUTCOMES.search(key))))
            yield from found


def _odd_episodes(figures: Figures, is_outcome: bool) -> Iterator[Finding]:
    low, high = figures.low, figures.high
    moved, reach = high - low, np.maximum(abs(low), abs(high))
    usual_low, usual_high, usual_move, usual_reach = (
        _median(each) for each in (low, high, moved, reach)
    )
    is_long = (figures.rows >= _FEWEST_ROWS[figures.is_float])[:, None] & (not is_outcome)
    far = _far(figures, usual_low, usual_high, usual_move, usual_reach)
    if is_outcome:
        far &= reach > _WILD_OUTCOME * np.maximum(usual_reach, 1)
    still = is_long & (moved <= _STUCK * usual_move) & (usual_move > 0)
    # A task may leave one element unused in many episodes, but not a whole arm's worth.
    is_frozen = still.sum(axis=1) >= max((usual_move > 0).sum(), _FEWEST_FROZEN)
    stuck = _rare(still, is_long & (moved >= 0)) | (still & is_frozen[:, None])
    # Another unit shrinks most elements at once, both in how far they reach and how much they move.
    small = (
        is_long & (moved > 0) & (moved * _SMALLER < usual_move) & (reach * _SMALLER < usual_reach)
    )
    small &= (2 * small.sum(axis=1) > (usual_move > 0).sum())[:, None] & figures.is_float
    for episode in np.flatnonzero((far | stuck | small).any(axis=1)):
        warning = functools.partial(
            DataWarning.at, figures.sources[episode], figures.path, "outliers"
        )
        if (places := np.flatnonzero((far[episode] & ~stuck[episode]) | small[episode])).size:
            first = places[0]
            got = float(low[episode, first]), float(high[episode, first])
            usual = float(usual_low[first]), float(usual_high[first])
            ratio = float(_median(reach[episode, places] / usual_reach[places]))
            verb = "is" if places.size == 2 else "are"
            others = f", and so {verb} {name_elements(figures, places[1:])}" * (places.size > 1)
            detail = (
                f"{name_elements(figures, [first])} ranges from {got[0]:.4g} to {got[1]:.4g}, far "
                f"from the usual {usual[0]:.4g} to {usual[1]:.4g} of the other episodes{others}; "
                f"{_advice(ratio, got)}"
            )
            yield warning(detail, got, usual, None, places.size)
        if (places := np.flatnonzero(stuck[episode] & ~small[episode])).size:
            verbs = ("is", "moves") if places.size == 1 else ("are", "move")
            detail = (
                f"{name_elements(figures, places)} {verbs[0]} stuck for all "
                f"{figures.rows[episode]:,} rows, but {verbs[1]} in the other episodes; "
                "see whether a motor or sensor was off, and remove the episode if so"
            )
            yield warning(detail, float(low[episode, places[0]]), None, None, places.size)


def _far(
    figures: Figures, usual_low: Array, usual_high: Array, usual_move: Array, size: Array
) -> Array:
    """Well beyond the usual range, and cut off by a gap from all episodes that are not."""
    low, high = figures.low, figures.high
    # An element that hardly moves is measured by its neighbours, and a constant by its size.
    least = np.maximum(_median(usual_move), np.where(usual_move > 0, size / 10, size * 3))
    width = np.maximum(usual_high - usual_low, least)
    beyond = np.maximum(usual_low - low, high - usual_high) > _FAR * width
    ordinary_low = np.fmin.reduce(np.where(beyond, np.nan, low))
    ordinary_high = np.fmax.reduce(np.where(beyond, np.nan, high))
    gap = np.maximum(ordinary_low - low, high - ordinary_high)
    # A constant of each episode is a label if it is an integer, and else may be drawn at random.
    is_telling = figures.is_float & ((high > low) | (len(low) >= _FEWEST_CONSTANTS))
    is_measured = (width > 0) & ((usual_move > 0) | is_telling)
    far: Array = beyond & (gap > _GAP * (ordinary_high - ordinary_low)) & is_measured
    return far


def _median(values: Array) -> Array:
    """Down the first axis, without NaN. NumPy's own warns, and takes long to import numpy.ma."""
    ordered, known = np.sort(values, axis=0), (values == values).sum(axis=0, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, 0)[0] for at in ((known - 1) // 2, known // 2))
    return low / 2 + high / 2


def _rare(odd: Array, known: Array) -> Array:
    """Where the element is odd in few episodes: in a tenth, or in up to five that are a third."""
    count, total = odd.sum(axis=0), known.sum(axis=0)
    allowed = np.maximum((1 - _MOSTLY) * total, np.minimum((total + 1) // 3, 5))
    rare: Array = odd & (count <= allowed)
    return rare


def _advice(ratio: float, ends: tuple[float, float]) -> str:
    if np.isinf(ends).any():
        return "make it finite, or remove the episode"
    if 0.5 < ratio / _DEGREES < 2:
        return "if it is in degrees and the others in radians, convert it"
    if 0.5 < ratio * _DEGREES < 2:
        return "if it is in radians and the others in degrees, convert it"
    return "see whether its unit, calibration or sensor is another, and convert or remove it"
