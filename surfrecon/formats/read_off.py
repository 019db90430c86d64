"""A mesh from an OFF file, with the colours of its vertices."""

import re

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.colors import to_bytes
from surfrecon.formats.scene import Part, fans
from surfrecon.formats.text import all_values, quote


def read_off(text: str) -> Part:
    """Each vertex and each face has a line, which may go on with values that are not used."""
    bare = re.sub("#.*", "", text)
    header = re.match(r"\s*(C?)(N?)OFF\s+([0-9]{1,18})[ \t]+([0-9]{1,18}).*", bare)
    if header is None:
        raise InputError(f"not an OFF file: it starts with {quote(text)}")
    count, faces, coloured = int(header[3]), int(header[4]), bool(header[1])
    widths = np.fromiter(map(len, map(str.split, bare[header.end() :].split("\n"))), int)
    lines = np.flatnonzero(widths)[: count + faces]
    if len(lines) < count + faces:
        raise InputError(f"truncated: it ends before its {count:,} vertices and {faces:,} faces")
    values, starts = all_values(bare, header.end()), (np.cumsum(widths) - widths)[lines]
    colour = 6 if header[2] else 3  # the column at which it starts
    lengths = values[starts[count:]]
    needed = np.append(np.full(count, colour + 3 if coloured else 3), lengths + 1)
    if len(short := lines[~((needed >= 1) & (needed <= widths[lines]))]):
        at = 1 + header[0].count("\n") + short[0]
        raise InputError(f"truncated or damaged: line {at} has too few values")
    lengths, firsts = lengths.astype(int), starts[:count, None] + np.arange(3)
    skipped = np.repeat(starts[count:] + 1 - (np.cumsum(lengths) - lengths), lengths)
    corners = np.nan_to_num(values[skipped + np.arange(len(skipped))], nan=-1).clip(-1, count)
    colors = to_bytes(values[firsts + colour]) if coloured and count else None
    return Part(values[firsts], fans(lengths, corners.astype(np.int64)), colors)
