"""Place views that come in any order and any pose (Huber and Hebert 2003).

Views are joined into groups, each of which moves as one. First those are joined that fit as they
are given. Then pairs are matched, neighbours in the order of the views first, and a sure match
joins their groups at once, so a sequence costs one match for each view. The weaker matches wait
until all are known. No join is made that another view of either group contradicts, or that has
a rival: a wrong place is worse than none.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from surfrecon._support.chance import generator
from surfrecon._support.parallel import map_blocks, report
from surfrecon.spatial.vectors import dots
from surfrecon.views.matches import Evidence, apart, likely_poses, settled, table_of, weigh
from surfrecon.views.sketch import STEP, Sketch, sketch_view, view_radius

_CREDIBLE = 0.6  # the most doubt in a match
_SHARED = 0.1  # of a view, at least
_SURE = (0.2, 3e-3)  # the merit and the grip of a match that need not wait for the others
_RIVAL = (0.5, 0.2)  # of the best pose's merit, that a rival has if it slides, and if it holds
_AS_GOOD = 0.12  # a pose with more doubt than the best, by so much, is no rival
_WITNESSES = 6  # the nearest views of a group, that are asked about a newcomer
_PASSED = 0.03  # of two views, that may be seen through though they share nothing
_FARTHEST = 32  # apart in the order of the views, up to which two are matched
_SKETCHED = 50_000  # points of a view: several for each of its finest facets
_BATCH = 4  # pairs that are matched side by side

NOWHERE = "it fits on no other view"
AMBIGUOUS = "it fits equally well in several ways"
SHAPELESS = "it has too few points to be matched"
APART = "it fits only on views that are left out too"


class Found(NamedTuple):
    poses: np.ndarray  # (views, 4, 4) into the frame of the first that is placed, or NaN
    causes: list[str]  # why each view is left out, or ""
    kept: np.ndarray  # the placed views of the largest set that lay right as they were given


class _Match(NamedTuple):
    moving: int
    fixed: int
    pose: np.ndarray  # from the sketch of the one to that of the other
    evidence: Evidence


def search_poses(clouds: Sequence[np.ndarray], sensors: np.ndarray, crossing: np.ndarray) -> Found:
    """The poses of the largest group of views that fit together.

    `sensors` has a row for each view, NaN if it is unknown. The (k, 2) `crossing` pairs of views
    are known not to fit as they are given.
    """
    clouds = [_few(points) for points in clouds]
    radius = float(np.median([view_radius(points) for points in clouds if len(points)]))
    sketches = map_blocks(
        lambda n, _: sketch_view(clouds[n], sensors[n], radius), len(clouds), 1, "Sketching views"
    )
    groups = _Groups({view: sketch for view, sketch in enumerate(sketches) if sketch})
    _join_as_given(groups, set(map(tuple, crossing.tolist())))
    given = dict(groups.labels)
    waiting = _join_the_sure(groups)
    while any(groups.join(rivals) for rivals in _by_groups(groups, waiting)):
        pass

    placed = groups.largest(groups.labels)
    poses, causes = np.full((len(clouds), 4, 4), np.nan), [SHAPELESS] * len(clouds)
    for view, sketch in groups.sketches.items():
        if view in placed:
            back = groups.sketches[placed[0]].frame @ np.linalg.inv(groups.poses[placed[0]])
            poses[view] = back @ groups.poses[view] @ np.linalg.inv(sketch.frame)
        others = APART if len(groups.members(view)) > 1 else NOWHERE
        causes[view] = "" if view in placed else AMBIGUOUS if view in groups.torn else others
    kept = groups.largest({view: given[view] for view in placed})
    return Found(poses, causes, np.array(kept, int))


def _few(points: np.ndarray) -> np.ndarray:
    """Enough of a view's points for its sketch."""
    return points[generator("to sketch").random(len(points)) * len(points) < _SKETCHED]


class _Groups:
    """Each view's group, and its pose in the frame of that group."""

    def __init__(self, sketches: dict[int, Sketch]) -> None:
        self.sketches = sketches
        self.labels = {view: view for view in sketches}
        self.poses = {view: np.eye(4) for view in sketches}
        self.torn: set[int] = set()  # views whose best match could slide, or had a rival

    def members(self, view: int) -> list[int]:
        return [other for other, label in self.labels.items() if label == self.labels[view]]

    @staticmethod
    def largest(labels: dict[int, int]) -> list[int]:
        """The views with the commonest label. Of equals, those with the first view."""
        values = list(labels.values())
        best = max(values, key=values.count, default=None)
        return [view for view, label in labels.items() if label == best]

    def separate(self, first: int, second: int) -> bool:
        return self.labels[first] != self.labels[second]

    def as_given(self, moving: int, fixed: int) -> np.ndarray:
        return np.linalg.inv(self.sketches[fixed].frame) @ self.sketches[moving].frame

    def merge(self, match: _Match) -> None:
        move = self._move(match)
        for view in self.members(match.moving):
            self.poses[view], self.labels[view] = move @ self.poses[view], self.labels[match.fixed]

    def join(self, matches: list[_Match], sure: bool = False) -> bool:
        """Merge two groups by the best of the matches between them, if that is beyond doubt."""
        ranked = sorted(matches, key=lambda match: -match.evidence.merit)
        standing = (match for match in ranked if not self.contradict(match))
        if (best := next(standing, None)) is None:
            return False
        evidence, moving = best.evidence, self.sketches[best.moving]
        if sure and (evidence.merit < _SURE[0] or evidence.grip < _SURE[1]):
            return False

        def is_rival(match: _Match) -> bool:
            move = self._move(match)
            move = move if self.separate(match.moving, best.fixed) else np.linalg.inv(move)
            pose = np.linalg.inv(self.poses[best.fixed]) @ move @ self.poses[best.moving]
            return (
                match.evidence.merit > _RIVAL[match.evidence.holds] * evidence.merit
                and match.evidence.doubt < evidence.doubt + _AS_GOOD
                and apart(pose[None], best.pose[None], moving).item() > STEP
                and not self.contradict(match)
            )

        if not evidence.holds or any(map(is_rival, ranked)):
            self.torn |= {best.moving, best.fixed}
            return False
        self.merge(best)
        self.torn -= {best.moving, best.fixed}
        return True

    def contradict(self, match: _Match) -> bool:
        """Whether the match would close a loop in which one view sees through another."""
        move = self._move(match)
        poses = {view: move @ self.poses[view] for view in self.members(match.moving)}
        poses |= {view: self.poses[view] for view in self.members(match.fixed)}
        for view, partner in ((match.moving, match.fixed), (match.fixed, match.moving)):
            others = [other for other in self.members(partner) if other != partner]
            others.sort(key=lambda other: np.linalg.norm((poses[other] - poses[view])[:3, 3]))
            for other in others[:_WITNESSES]:
                pose = np.linalg.inv(poses[other]) @ poses[view]
                found = weigh(self.sketches[view], self.sketches[other], pose, wary=True)
                if found.through > _PASSED + 0.1 * (found.shared + found.astray):
                    return True
        return False

    def _move(self, match: _Match) -> np.ndarray:
        """From the frame of the moving view's group to that of the fixed view's."""
        return self.poses[match.fixed] @ match.pose @ np.linalg.inv(self.poses[match.moving])


def _join_as_given(groups: _Groups, crossing: set[tuple[int, ...]]) -> None:
    """The given poses are evidence too: views that fit in them need no grip, and have no rival."""
    views = np.array(list(groups.sketches), int)
    middles = np.array([sketch.frame[:3, 3] for sketch in groups.sketches.values()])
    for view, middle in zip(views.tolist(), middles, strict=True):
        order = np.argsort(dots(middles - middle, middles - middle), kind="stable")
        for other in views[order[: _WITNESSES + 3]].tolist():
            if (
                groups.separate(view, other)
                and (min(view, other), max(view, other)) not in crossing
            ):
                pose = groups.as_given(view, other)
                found = weigh(groups.sketches[view], groups.sketches[other], pose)
                match = _Match(view, other, pose, found)
                fits = found.shared > _SHARED / 4 and found.doubt < _CREDIBLE
                if fits and not groups.contradict(match):
                    groups.merge(match)


def _join_the_sure(groups: _Groups) -> list[_Match]:
    """Match pairs until all views are joined or all pairs are tried. Returns the matches left."""
    table = lru_cache(2 * _FARTHEST + 2 * _BATCH)(lambda view: table_of(groups.sketches[view]))

    def matches(moving: int, fixed: int) -> list[_Match]:
        pair = groups.sketches[moving], groups.sketches[fixed]
        poses = likely_poses(*pair, (table(moving), table(fixed)))
        poses = np.vstack([poses, settled(*pair, groups.as_given(moving, fixed)[None])])
        found = [_Match(moving, fixed, pose, weigh(*pair, pose)) for pose in poses]
        return [m for m in found if m.evidence.shared > _SHARED and m.evidence.doubt < _CREDIBLE]

    views, waiting = list(groups.sketches), []
    pairs = (pair for pair in _pairs(views) if groups.separate(*pair))
    while batch := [pair for _, pair in zip(range(_BATCH), pairs, strict=False)]:
        report("Matching views", len(views) - len(set(groups.labels.values())), len(views) - 1)
        found = map_blocks(lambda n, _: matches(*batch[n]), len(batch), 1)
        for pair, rivals in zip(batch, found, strict=True):
            if groups.separate(*pair) and not groups.join(rivals, sure=True):
                waiting += rivals
    return waiting


def _pairs(views: list[int]) -> Iterator[tuple[int, int]]:
    """Each pair once: the neighbours in a ring of the views, then those two apart, and so on."""
    for step in range(1, min(len(views) // 2, _FARTHEST) + 1):
        for first in range(step if 2 * step == len(views) else len(views)):
            yield views[(first + step) % len(views)], views[first]


def _by_groups(groups: _Groups, matches: list[_Match]) -> list[list[_Match]]:
    """The matches between each two groups. The two with the best match come first."""
    between: dict[frozenset[int], list[_Match]] = {}
    for match in sorted(matches, key=lambda match: -match.evidence.merit):
        if groups.separate(match.moving, match.fixed):
            labels = frozenset(groups.labels[view] for view in (match.moving, match.fixed))
            between.setdefault(labels, []).append(match)
    return list(between.values())
