"""Sections join: rings along a tube, or the sections of a blade, are lofted into one skin.

Where sections are further apart than the part is wide, a point's nearest neighbours are its own
ring's far side, so no neighbourhood shows the surface. Whole rings do. Each is linked to the ring
that it faces, and their points are matched by arc length. `loft.py` spans the matches.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.loft import Skin, loft_tubes
from surfrecon.samples.rings import MOST, find_rings
from surfrecon.samples.table import Table
from surfrecon.spatial.clusters import cluster_within
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, follow, plane_axes, unit

_AROUND = 512  # places on each ring, at even steps of arc length
_FACING = 0.7  # the least cosine between the planes of two linked rings, and with the way across
_LEVEL = 0.03  # of its radius: a ring that is no higher over another lies in its plane
_EVEN = 4.0  # how many times wider than the usual gap one may be: a wider one parts two things
_WIDE = 1.5  # gaps: a wider section has the next one nearer than its own far side
_TAPERED = 0.7  # of the widest ring: a narrower one at both ends is no tube's
_TWIST = 0.04  # the weight of no twist in a match, which decides it where rings are round


class _Rings(NamedTuple):
    centres: np.ndarray  # (n, 3)
    axes: np.ndarray  # (n, 3) unit: each ring runs anticlockwise about its axis
    radii: np.ndarray  # (n,) the root mean square distance from the centre
    outlines: np.ndarray  # (n, _AROUND, 3) from the centre


def with_lofted_sections(points: Table) -> Table:
    """Points on the skin through a scan's sections. Any other scan stays as it is."""
    if len(polygons := find_rings(points.tree)) < 3:
        return points
    rings = _measure(polygons)
    chains = _find_chains(rings)
    if max(map(len, chains), default=0) < 3 or sum(map(len, chains)) < MOST * len(polygons):
        return points
    # Close slices of a whole body, which branch or taper off, are better taken as scan lines.
    ends = rings.radii[[chains[0][0], chains[0][-1]]]
    is_tube = len(chains) == 1 and ends.max() > _TAPERED * rings.radii.max()
    if not (is_tube or _are_far_apart(rings, chains)):
        return points
    bores = [_is_bore(rings, chain[len(chain) // 2]) for chain in chains]
    tubes = [_matched(rings, chain) for chain in chains]
    tubes = [tube[:, ::-1] if bore else tube for tube, bore in zip(tubes, bores, strict=True)]
    return _as_table(points, *loft_tubes(tubes, bores))


def _as_table(points: Table, skin: Skin, step: float) -> Table:
    """The skin, and a share of the points that lie off it, such as those of an end cap."""
    off = nearest(build_tree(skin.places), points.points, 1)[1] > 2 * step
    leaders = cluster_within(points.tree, off * step)
    others = points.points[off][np.unique(leaders[off], return_index=True)[1]]
    tree = build_tree(np.vstack([skin.places, others]))
    given = np.vstack([skin.normals, np.zeros_like(others)])[tree.order]
    rims = np.append(skin.rims, np.zeros(len(others)))[tree.order]
    colors = points.colors
    if colors is not None:
        colors = colors[nearest(points.tree, tree.points, 1)[0][:, 0]]
    places = follow(points.places, nearest(tree, points.points, 1)[0][:, 0])
    return Table(tree, places, np.ones(len(rims)), given, None, colors, rims=rims)


def _measure(polygons: list[np.ndarray]) -> _Rings:
    outlines = np.array([_smoothed(polygon) for polygon in polygons])
    centres = outlines.mean(axis=1)
    outlines -= centres[:, None]
    axes = unit(np.cross(outlines, np.roll(outlines, -1, axis=1)).sum(axis=1))
    return _Rings(centres, axes, np.sqrt(dots(outlines, outlines).mean(axis=1)), outlines)


def _smoothed(polygon: np.ndarray) -> np.ndarray:
    """Even places along a closed polygon, smoothed until they leave it by as much as its noise."""
    from scipy.interpolate import Akima1DInterpolator

    around = np.take(polygon, np.arange(-3, len(polygon) + 3), axis=0, mode="wrap")
    knots = np.append(0, np.linalg.norm(np.diff(around, axis=0), axis=1).cumsum())
    even = np.linspace(knots[3], knots[-3], _AROUND, endpoint=False)
    outline = Akima1DInterpolator(knots, around)(even)
    # Fourth differences hold the noise 70 times over, and little of a smooth curve.
    ripples = np.diff(outline[:: -(-_AROUND // len(polygon))], 4, axis=0)
    noise = np.median(dots(ripples, ripples)) / 70
    spectrum, waves = np.fft.rfft(outline - outline[0], axis=0), np.arange(_AROUND // 2 + 1)
    for cutoff in 4 * 1.3 ** np.arange(14):
        damped = spectrum / (1 + (waves[:, None] / cutoff) ** 6)
        smooth = outline[0] + np.fft.irfft(damped, axis=0)
        if np.square(smooth - outline).sum(axis=1).mean() < 1.5 * noise:
            return smooth
    return outline


def _find_partners(rings: _Rings) -> np.ndarray:
    """(2, n): the nearest and most alike ring that each faces, ahead and behind, or -1."""
    centres, axes, radii, _ = rings
    tree = build_tree(centres)
    near = tree.order[nearest(tree, centres, 32)[0]]
    steps, cosines = centres[near] - centres[:, None], dots(axes[near], axes[:, None])
    # A bent tube leaves one plane as it enters the next, so the way across follows their mean axis.
    ways = axes[:, None] + np.sign(cosines)[..., None] * axes[near]
    rises, gaps = dots(steps, ways) / np.sqrt(dots(ways, ways)), np.sqrt(dots(steps, steps))
    aside = np.sqrt((gaps**2 - rises**2).clip(0))
    faced = (abs(rises) > _FACING * gaps) | (aside < radii[near] + radii[:, None])
    faced &= (abs(cosines) > _FACING) & (abs(rises) > _LEVEL * radii[:, None])
    costs = abs(rises) + 2 * aside + 2 * abs(radii[near] - radii[:, None])
    costs = np.where([faced & (rises > 0), faced & (rises < 0)], costs, np.inf)
    best = near[np.arange(len(near)), costs.argmin(axis=2)]
    return np.where(np.isfinite(costs.min(axis=2)), best, -1)


def _find_chains(rings: _Rings) -> list[list[int]]:
    """Runs of rings that are each other's partners. A closed run ends with its first again."""
    partners, count = _find_partners(rings), len(rings.radii)
    mutual = (partners >= 0) & (partners[:, partners] == np.arange(count)).any(axis=0)
    if not mutual.any():
        return []
    gaps = np.linalg.norm(rings.centres[partners] - rings.centres, axis=2)
    mutual &= gaps < _EVEN * np.median(gaps[mutual])
    links = [set(partners[mutual[:, ring], ring].tolist()) for ring in range(count)]
    chains = []
    for start in sorted(range(count), key=lambda ring: len(links[ring])):
        chain = [start]
        while links[chain[-1]]:
            chain.append(links[chain[-1]].pop())
            links[chain[-1]].discard(chain[-2])
        chains += [chain] * (len(chain) > 1)
    return chains


def _are_far_apart(rings: _Rings, chains: list[list[int]]) -> bool:
    """Whether most sections are narrow beside the gap to the next."""
    first, second = np.hstack([[chain[:-1], chain[1:]] for chain in chains])
    gaps = abs(dots(rings.centres[second] - rings.centres[first], rings.axes[first]))
    outlines = rings.outlines[first]
    edges = np.roll(outlines, -1, axis=1) - outlines
    girths = np.sqrt(dots(edges, edges)).sum(axis=1)
    # Twice the area over the girth: a circle's radius, and a blade's thickness.
    widths = dots(np.cross(outlines, edges).sum(axis=1), rings.axes[first]) / girths
    return bool(np.average(widths < _WIDE * gaps, weights=girths) > 0.5)


def _matched(rings: _Rings, chain: list[int]) -> np.ndarray:
    """(rings, _AROUND, 3) places that run anticlockwise about the chain, and match by column."""
    centres, axes, _, outlines = (column[chain] for column in rings)
    turned = dots(axes, np.gradient(centres, axis=0)) < 0
    outlines[turned], axes[turned] = outlines[turned, ::-1], -axes[turned]
    across, last = plane_axes(axes[:1])[0][0], None
    for outline, axis in zip(outlines, axes, strict=True):
        across = unit((across - (across @ axis) * axis)[None])[0]
        flat = outline @ across + 1j * (outline @ np.cross(axis, across))
        if last is not None:
            # For each shift, the length says how alike the two are, and the angle by what twist.
            fits = np.fft.ifft(np.fft.fft(flat) * np.fft.fft(last).conj())
            shift = np.argmax(abs(fits) + _TWIST * fits.real)
            outline[:], flat = np.roll(outline, -shift, axis=0), np.roll(flat, -shift)
        last = flat
    return centres[:, None] + outlines


def _is_bore(rings: _Rings, ring: int) -> bool:
    """Whether a ring lies within an odd number of others in its plane."""
    centres, axes, radii, outlines = rings
    level = abs(dots(centres[ring] - centres, axes)) < _LEVEL * radii
    others = np.flatnonzero(level & (abs(axes @ axes[ring]) > _FACING) & (radii > radii[ring]))
    spokes = outlines[others] + (centres[others] - centres[ring] - outlines[ring, 0])[:, None]
    following = np.roll(spokes, -1, axis=1)
    turns = np.arctan2(np.cross(spokes, following) @ axes[ring], dots(spokes, following))
    return bool(np.count_nonzero(abs(turns.sum(axis=1)) > np.pi) % 2)
