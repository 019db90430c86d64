"""Put vertices on the creases and corners that θ rounds off.

Where the mesh bends sharply, planes are fitted to the samples (see `wedges`). The vertices there
move onto those planes, and of each edge that runs from one plane to another, the nearer end moves
onto the line where they meet. The simplifier then keeps that line.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.extract.wedges import Wedges, fit_wedges
from surfrecon.mesh.topology import touching
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.triples import row
from surfrecon.spatial.vectors import dots
from surfrecon.surface.blend import Closest

_BEND = 0.05  # the variance of the normals at an edge of 30°
_SAMPLES = 32  # that a wedge is fitted to, which reach about three spacings
_SERVED = 12  # of those, the nearest: their vertices may take the wedge
_PEERS = 8  # neighbouring bends, most of which must be wedges too: one alone is chance
_PROBES = 3  # nearest to a bend, of which one must be a wedge for it to be tried too
# Lengths here are in local spacings.
_ROUNDED = 1.5  # from a crease: θ is as good as the planes from here on
FARTHEST = 1.0  # that θ misses a crease by. A longer move would be to a wrong one


def sample_numbers(closest: Closest) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct sample's row of the least gap, and for each row its sample's number."""
    count = len(closest.gaps)
    table = np.full(2 << count.bit_length(), -1, np.int32)
    rows, numbers = np.empty((2, count), np.intp)
    bits = closest.points.view(np.int64)
    return rows[: _number_samples(bits, closest.gaps, table, rows, numbers)], numbers


@uncounted
def _number_samples(
    bits: np.ndarray, gaps: np.ndarray, table: np.ndarray, rows: np.ndarray, numbers: np.ndarray
) -> int:
    """Number the distinct rows of `bits` as they come, by a hash table, and count them."""
    count = 0
    for i in range(len(bits)):
        mixed = bits[i, 0] + 0x2545F4914F6CDD1D * bits[i, 1] + 0x61C8864680B583EB * bits[i, 2]
        entry = (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D >> 32 & len(table) - 1
        while table[entry] >= 0 and row(bits, rows[table[entry]]) != row(bits, i):
            entry = entry + 1 & len(table) - 1
        if table[entry] < 0:
            table[entry], rows[count] = count, i
            count += 1
        numbers[i] = number = table[entry]
        rows[number] = i if gaps[i] < gaps[rows[number]] else rows[number]
    return count


class Creases(NamedTuple):
    """The wedges that were found, and the vertices near them."""

    band: np.ndarray  # their rows
    seeds: Closest  # the sample that each wedge was fitted around
    wedges: Wedges


def find_creases(bends: np.ndarray, closest: Closest, free: np.ndarray) -> Creases | None:
    """The creases and corners near the `free` vertices, if there are any.

    `bends` is the variance of the mesh's normals within about a spacing of each vertex.
    """
    rows, numbers = sample_numbers(closest)
    bent = np.bincount(numbers, free & (bends > _BEND)) > np.bincount(numbers) / 2
    if not bent.any():
        return None
    samples = closest.select(rows)
    seeds, wedges, served = _find_wedges(samples, bent)
    band = np.flatnonzero(free & served[numbers])
    return Creases(band, samples.select(seeds), wedges) if len(band) else None


def sharpened(vertices: np.ndarray, faces: np.ndarray, creases: Creases) -> np.ndarray:
    """The vertices, with each one in the band moved onto the planes of its nearest wedge."""
    band, seeds, wedges = creases
    tree = build_tree(seeds.points)
    owners = tree.order[nearest(tree, vertices[band], 1)[0][:, 0]]
    origins, spacings = seeds.points[owners], np.sqrt(seeds.areas[owners])
    wedges = wedges.select(owners)
    wedges = wedges._replace(
        offsets=wedges.offsets * spacings[:, None] + dots(wedges.normals, origins[:, None])
    )
    places = np.full(len(vertices), -1, np.int32)
    places[band] = np.arange(len(band))
    faces = places[faces.compress(touching(faces, places >= 0), axis=0)]
    tails, heads = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    inner = (tails >= 0) & (tails < heads)
    edges = np.column_stack([tails[inner], heads[inner]])
    result = vertices.copy()
    result[band] += _moves(vertices[band], edges, wedges, spacings)
    return result


def _find_wedges(samples: Closest, bent: np.ndarray) -> tuple[np.ndarray, Wedges, np.ndarray]:
    """The `bent` samples that lie at a wedge, their wedges, and a mask of the samples near them."""
    tree = build_tree(samples.points)
    seeds = tree.order[bent[tree.order]]
    # Most bends of a carving or a bush are no creases. Trying a few shows where any are.
    probes = seeds[::_PEERS]
    found, _, *parts = _fit_at(samples, tree, probes)
    if not found.any():
        return probes[found], Wedges(*parts).select(found), np.zeros(len(bent), bool)
    seeds = seeds[_share_found(samples, probes, found, seeds, _PROBES) > 0]
    found, near, *parts = _fit_at(samples, tree, seeds)
    found &= _share_found(samples, seeds, found, seeds, _PEERS) > 0.5
    served = np.zeros(len(bent), bool)
    served[near[found]] = True
    return seeds[found], Wedges(*parts).select(found), served


def _fit_at(samples: Closest, tree: Tree, seeds: np.ndarray) -> list[np.ndarray]:
    """For each seed: whether it has a wedge, the samples that it serves, and the wedge's arrays."""

    def fit(start: int, stop: int) -> tuple[np.ndarray, ...]:
        points, areas = samples.points[seeds[start:stop]], samples.areas[seeds[start:stop]]
        near = tree.order[nearest(tree, points, _SAMPLES)[0]]
        places = (samples.points.take(near, 0) - points[:, None]) / np.sqrt(areas)[:, None, None]
        variances = samples.variances[near].mean(axis=1) / areas
        wedges, found = fit_wedges(places, samples.normals.take(near, 0), variances)
        return found, near[:, :_SERVED], *wedges

    return [np.concatenate(part) for part in zip(*map_blocks(fit, len(seeds), 256), strict=True)]


def _share_found(
    samples: Closest, tried: np.ndarray, found: np.ndarray, seeds: np.ndarray, count: int
) -> np.ndarray:
    """Of the `count` samples `tried` nearest to each seed, the share that have a wedge."""
    tree = build_tree(samples.points[tried])
    return found[tree.order[nearest(tree, samples.points[seeds], count)[0]]].mean(axis=1)


def _moves(
    vertices: np.ndarray, edges: np.ndarray, wedges: Wedges, spacings: np.ndarray
) -> np.ndarray:
    """For each vertex, the shortest move onto the planes of its wedge that it belongs on."""
    rows, heights = np.arange(len(vertices)), wedges.heights(vertices[:, None])
    own = wedges.sides(heights)[:, 0]
    planes = _crossed_planes(vertices, edges, wedges)
    planes[rows, own] = True
    normals = wedges.normals * planes[..., None]
    gram = normals @ normals.swapaxes(1, 2) + 1e-6 * np.eye(3)
    moves = -(normals.swapaxes(1, 2) @ np.linalg.solve(gram, heights))[..., 0]

    # Two heights differ by the distance from the crease, times the difference of the normals.
    slopes = np.linalg.norm(wedges.normals - wedges.normals[rows, own, None], axis=2)
    rises = np.abs(heights[..., 0] - heights[rows, own])
    distances = np.divide(rises, slopes, out=np.full_like(rises, np.inf), where=slopes > 0)
    shares = np.clip(2 - 2 * distances.min(axis=1) / (_ROUNDED * spacings), 0, 1)
    shares[planes.sum(axis=1) > 1] = 1
    shares[np.linalg.norm(moves, axis=1) > FARTHEST * spacings] = 0
    return shares[:, None] * moves


def _crossed_planes(vertices: np.ndarray, edges: np.ndarray, wedges: Wedges) -> np.ndarray:
    """(n, 3): the planes between which an edge passes, marked at the end nearer their crease."""
    # Both ends are judged by one wedge, so that they cannot each leave the move to the other.
    judges = wedges.select(edges[:, 0])
    heights = judges.heights(vertices[edges])
    sides = judges.sides(heights)
    cut = np.flatnonzero(sides[:, 0] != sides[:, 1])
    rises = np.abs(heights[cut, sides[cut, 0]] - heights[cut, sides[cut, 1]])
    nearer, planes = edges[cut, rises.argmin(axis=1)], np.zeros((len(vertices), 3), bool)
    for side in sides[cut].T:
        cosines = dots(wedges.normals[nearer], judges.normals[cut, side, None])
        planes[nearer, cosines.argmax(axis=1)] = True
    return planes
