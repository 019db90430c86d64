"""The pieces of a scan as the nodes of a signed graph."""

import numpy as np

from surfrecon.samples.table import Table
from surfrecon.sides.votes import Votes, merge_nodes
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import GOLDEN, dots

_CONTINUES = 10.0  # the log odds that a piece faces as the nearest one does, if they are parallel


def piece_means(scan: Table, values: np.ndarray) -> np.ndarray:
    """The mean of `values` over each piece, by area."""
    return label_means(scan.pieces, values, scan.areas)


def piece_shares(scan: Table) -> np.ndarray:
    """Each piece's share of the scan's area."""
    return np.bincount(scan.pieces, scan.areas) / scan.areas.sum()


def turned_pieces(scan: Table, signs: np.ndarray) -> Table:
    """The scan with each piece's normals times its sign."""
    return scan.turned(signs[scan.pieces])


def solve_pieces(scan: Table, firm: np.ndarray, weak: np.ndarray) -> np.ndarray:
    """The sign of each piece, from two kinds of log odds that its normals point to its front.

    Both are edges to one more node, the world. A piece without `firm` odds has edges to the nearest
    pieces that have some, or to the largest, whose surface it is likely to continue.
    """
    shares, pieces = piece_shares(scan), scan.pieces
    count, anchors = len(shares), firm != 0
    anchors[shares.argmax()] = True
    first, second = np.arange(count), np.full(count, count)
    # Odds that cancel exactly must still tie the piece to the world.
    votes = np.where(firm, firm, weak + 1e-6) * shares
    if (loose := np.flatnonzero(~anchors[pieces])).size:
        fixed = np.flatnonzero(anchors[pieces])
        tree = build_tree(scan.points[fixed])
        closest = fixed[tree.order[nearest(tree, scan.points[loose], 1)[0][:, 0]]]
        cosines = dots(scan.normals[loose], scan.normals[closest])
        # A shell that is closed in itself continues nothing.
        cosines *= np.linalg.norm(piece_means(scan, scan.normals), axis=1)[pieces[loose]]
        first, second = np.append(first, pieces[loose]), np.append(second, pieces[closest])
        votes = np.append(votes, _CONTINUES * cosines * scan.areas[loose] / scan.areas.sum())
    edges = Votes(first.astype(np.int32), second.astype(np.int32), votes.astype(np.float32))
    signs = merge_nodes(count + 1, edges)[1]
    return np.where(firm, np.sign(firm), signs[:-1] * signs[-1])


def excerpt(scan: Table, count: float, fewest: int, among: np.ndarray) -> tuple[Table, np.ndarray]:
    """About `count` of the rows `among`, but `fewest` of each piece; and those rows.

    Their areas and masses stand for all that they were chosen from.
    """
    among = among[np.argsort(scan.pieces[among], kind="stable")]
    shares = np.clip(fewest / np.bincount(scan.pieces[among]).clip(1), count / len(among), None)
    rows = among[np.arange(len(among)) * GOLDEN % 1 < shares[scan.pieces[among]]]
    part = scan._replace(places=rows[:0], neighbours=rows[:0], given=None, colors=None).take(rows)
    gains = 1 / np.minimum(shares[part.pieces], 1)
    return part._replace(areas=gains * part.areas, masses=gains * part.masses), rows[
        part.tree.order
    ]
