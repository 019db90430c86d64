"""Give the normals of each connected piece of surface one side, from votes and from hints."""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.sides.votes import cast_votes, merge_groups, merge_points
from surfrecon.spatial.graph import linked_components
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.triples import dot, minus, row

_VOTERS = 8  # neighbours of each sample
CLEAR = 0.3  # a mean cosine, or a margin of votes, that decides a side


class Ballot:
    """The votes between neighbours on whether their normals point to the same side."""

    def __init__(
        self, hoods: Neighbourhoods, normals: np.ndarray, trust: np.ndarray, noise: np.ndarray
    ) -> None:
        # The nearest few, and some of the farthest, which join scan lines and clumps.
        ranks = np.geomspace(1, hoods.rows.shape[1] - 1, _VOTERS + 1).round().astype(int)
        self._rows, self._trust = hoods.rows.take(np.unique(ranks), axis=1), trust
        self._votes = cast_votes(
            hoods.tree.points, normals, self._rows, trust, noise, np.arange(len(trust))
        )

    def pieces(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Labels of the pieces that hang together along the surface, and not across a gap."""
        linked = np.zeros(self._rows.shape, bool)
        arrays = points, normals, self._trust, self._rows, linked
        map_blocks(lambda start, stop: _link_along(*arrays, start, stop), len(linked), 8192)
        labels = self._components(linked)
        # A few samples that this leaves on their own belong to the nearest piece all the same.
        lone = np.flatnonzero(few := (np.bincount(labels) < 2 * _VOTERS).take(labels))
        rows, ranks = np.nonzero(~few[self._rows[lone]])
        rows = lone[rows]
        by_rank = np.argsort(ranks, kind="stable")
        best = by_rank[np.unique(labels[rows[by_rank]], return_index=True)[1]]
        linked[rows[best], ranks[best]] = True
        return self._components(linked) if rows.size else labels

    def consistent(self) -> np.ndarray:
        """Signs that make each piece's normals agree."""
        return self.hinted(np.zeros(len(self._rows)))

    def hinted(self, hints: np.ndarray) -> np.ndarray:
        """The same, where each of `hints` is a vote to keep a normal or, if negative, to turn it.

        The hints are votes with one further node. Their sum grows with a region's area, and that of
        its neighbours' votes only with its outline, so a few wrong ones lose and many win.
        """
        return merge_points(self._rows, self._votes, hints)

    def mended(self, known: np.ndarray) -> np.ndarray:
        """Signs for normals that were given with sides, where `known`. Most keep theirs."""
        rows, votes = self._rows, self._votes
        both = known[:, None] & known[rows]
        against = -votes[both].clip(max=0).sum(dtype=float)
        if not against and known.all():
            return np.ones(len(rows))
        support = votes[both].clip(0).sum(dtype=float)
        typical = (support + against) / max(both.sum(), 1)
        # Given sides hold where votes bear them out, except at samples that are outvoted.
        sound = known & (np.einsum("nk->n", votes) > 0)
        agreed = self._components(sound[:, None] & sound[rows] & (votes > typical))
        pieces, signs = merge_groups(agreed, rows, votes)
        signs = signs * np.where(np.bincount(pieces, signs * known) < 0, -1, 1)[pieces]

        # On thin parts the votes are weak and often wrong. So a region is turned only if its border
        # outweighs the log odds of the given sides, in typical votes. Scrambled sides have none.
        # A longer border gathers more wrong votes, so it needs a little more. A seam has far more.
        turned = (signs < 0) & known
        inside = turned[:, None] & turned[rows]
        regions, border = self._components(inside), turned[:, None] & both & ~inside
        asked = -np.bincount(regions, (votes * border).sum(axis=1))
        lengths = np.bincount(regions, border.any(axis=1)).clip(1)
        needed = typical * np.log((support + 1) / (against + 1)) * (1 + np.log(lengths))
        return np.where(turned & (asked < needed)[regions], 1.0, signs)

    def _components(self, linked: np.ndarray) -> np.ndarray:
        return linked_components(self._rows, linked)


def smooth_sides(hoods: Neighbourhoods, normals: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The normals, with those turned that most of their neighbours contradict.

    Single ones go wrong where a ray grazed the surface, or a plane fitted badly.
    """
    normals, trust, asked = normals.copy(), np.ones(len(normals)), np.arange(len(normals))

    def outvoted(start: int, stop: int) -> np.ndarray:
        votes = cast_votes(hoods.tree.points, normals, hoods.rows, trust, noise, asked[start:stop])
        return asked[start:stop][np.einsum("nk->n", votes + CLEAR * np.abs(votes)) < 0]

    for _ in range(2):
        if not len(wrong := np.concatenate(map_blocks(outvoted, len(asked), 4096))):
            break
        normals[wrong] *= -1
        # Only those with a turned neighbour can now fare otherwise.
        asked = np.flatnonzero(hoods.average(np.bincount(wrong, minlength=len(normals))))
    return normals


@uncounted
def _link_along(
    points: np.ndarray,
    normals: np.ndarray,
    trust: np.ndarray,
    rows: np.ndarray,
    linked: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Link each sample to the neighbours within 45° of both their planes.

    The farthest can be on another object. They must be within 15° and face alike, as the next scan
    line does. Half of a plane's roughness counts as slope there, since a plane that was fitted
    across the gap points at the other object.
    """
    for i in range(start, stop):
        for k in range(rows.shape[1]):
            own, other = row(normals, i), row(normals, rows[i, k])
            step = minus(row(points, rows[i, k]), row(points, i))
            rise = max(dot(step, own) ** 2, dot(step, other) ** 2)
            if 3 * k < 2 * rows.shape[1] - 1:
                linked[i, k] = 2 * rise < dot(step, step)
            else:
                rise += (1 - min(trust[i], trust[rows[i, k]])) ** 2 * dot(step, step) / 4
                linked[i, k] = 15 * rise < dot(step, step) and dot(own, other) > 0
