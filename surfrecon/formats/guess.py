"""What the columns of a table are, when it does not say."""

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scan import COLOR, NORMAL, POINT

_SAMPLE = 20_000
_WIDEST = 32
ADVICE = "name them with --columns (columns= in Python), such as"


def guess_fields(table: np.ndarray, *, is_pts: bool) -> tuple[dict[str, int], str | None]:
    """Return the column of each field, and a remark if the reading deserves one.

    Raises InputError where two readings fit and would give different points.
    """
    if table.shape[1] > _WIDEST:
        raise InputError(
            f"its {table.shape[1]:,} columns look like a grid or a transposed table; if each row "
            f"is one point, {ADVICE} x,y,z"
        )
    sample = table[:: 1 + len(table) // _SAMPLE]
    sample = sample[np.isfinite(sample[:, :3]).all(axis=1)]
    sample = np.where(abs(sample) < 1e150, sample, 0)
    whole = (sample == np.rint(sample)).all(axis=0)
    first, remark = _first_coordinate(sample, whole, np.diff(table[:100, 0]))
    fields = {name: first + index for index, name in enumerate(POINT)}

    def triples() -> list[int]:
        """The first columns of any three in a row that are still unexplained."""
        starts = range(first + 3, table.shape[1] - 2)
        free = [at for at in starts if not {at, at + 1, at + 2} & set(fields.values())]
        return [at for at in free if sample[:, at : at + 3].any()]

    def claim(names: tuple[str, ...], starts: list[int]) -> None:
        fields.update({name: at + index for at in starts[:1] for index, name in enumerate(names)})

    unit = [at for at in triples() if is_unit(sample[:, at : at + 3])]
    claim(NORMAL, sorted(unit, key=lambda at: whole[at : at + 3].sum()))
    colors = [at for at in triples() if _is_color(sample[:, at : at + 3], whole[at : at + 3])]
    if len(colors) > 1:
        colors = [4] if is_pts and 4 in colors else _likeliest(sample, colors)
    if len(colors) > 1:
        colors = [_most_alike(sample, colors)]
        remark = remark or (
            f"its columns are ambiguous: the colour was taken to start at column {colors[0] + 1}; "
            f"if that is wrong, {ADVICE} x,y,z,r,g,b,_ or x,y,z,_,r,g,b"
        )
    claim(COLOR, colors)
    if not unit:
        # Normals of any length; little else takes both signs in three columns running.
        signed = (sample < 0).any(axis=0) & (sample > 0).any(axis=0) & ~whole
        claim(NORMAL, [at for at in triples() if signed[at : at + 3].all()])
    if len(fields) == 3 and triples():
        if whole.all():
            raise InputError(
                f"its {table.shape[1]} columns of whole numbers are ambiguous; if commas are also "
                f"its decimal marks, save it with semicolons, and otherwise {ADVICE} x,y,z"
            )
        remark = remark or (
            "the columns after x, y and z look like neither normals nor colours and were left "
            f"out; to use them, {ADVICE} x,y,z,nx,ny,nz"
        )
    return fields, remark


def _first_coordinate(
    sample: np.ndarray, whole: np.ndarray, steps: np.ndarray
) -> tuple[int, str | None]:
    """Find x behind a point number, or refuse where it may be behind something else."""
    width = sample.shape[1]
    if width < 4 or len(sample) < 3:
        return 0, None
    rises = len(sample) > 8 and (np.diff(sample[:, 0]) > 0).all()
    if not whole[0]:
        doubt = f"its first column only rises but was read as x; if it is a time, {ADVICE} _,x,y,z"
        return 0, doubt if rises and width % 3 else None
    distinct = len(np.unique(sample[:, 0])) == len(sample)
    counts_up = rises and np.median(steps) == 1
    lead = int(np.argmin(whole))
    fractions_follow = lead in (1, 2) and width >= lead + 3 and not whole[lead : lead + 3].any()
    if (counts_up and width != 6) or (distinct and fractions_follow and lead == 1):
        return 1, (
            "its first column looks like a point number, so the next three were read as x, y and "
            f"z; if that is wrong, or northing comes first, {ADVICE} _,y,x,z"
        )
    if fractions_follow and not (width >= 6 and is_unit(sample[:, 3:6])):
        raise InputError(
            f"its columns are ambiguous: x could be column 1 or {lead + 1}; "
            f"{ADVICE} x,y,z or {'_,' * lead}x,y,z"
        )
    return 0, None


def is_unit(triple: np.ndarray) -> bool:
    """Whether nearly all rows of three columns are unit vectors, zero rows aside."""
    lengths = np.linalg.norm(triple[triple.any(axis=1)], axis=1)
    return len(lengths) > 0 and bool(np.mean(abs(lengths - 1) < 0.02) >= 0.9)


def _is_color(triple: np.ndarray, whole: np.ndarray) -> bool:
    peaks = triple.max(axis=0)
    if triple.min() < 0 or peaks.max() > 65535:
        return False
    if peaks.max() <= 1:
        return True
    lit = peaks[peaks > 0]
    if not whole.all():
        return bool(not whole.any() and lit.min() > 32 and lit.max() <= 255)
    # Intensity, return number and class are whole too, but on scales of their own.
    one_depth = lit.min() > 255 or lit.max() <= 255
    return bool(one_depth and (lit.min() > 9 or 9 < lit.max() < 4 * lit.min()))


def _likeliest(sample: np.ndarray, starts: list[int]) -> list[int]:
    """Prefer bytes, then channels that vary, then fractions that were bytes once."""
    varies = np.ptp(sample, axis=0) > 0
    was_byte = (abs(255 * sample - np.rint(255 * sample)) < 0.15).all(axis=0)
    triples = [slice(at, at + 3) for at in starts]
    merits = [(sample[:, t].max() > 1, varies[t].sum(), was_byte[t].all()) for t in triples]
    return [at for at, merit in zip(starts, merits, strict=True) if merit == max(merits)]


def _most_alike(sample: np.ndarray, starts: list[int]) -> int:
    """Pick the channels that depend on one another, as light and shade make them do."""
    likeness = [abs(np.nan_to_num(np.corrcoef(sample[:, at : at + 3].T))).min() for at in starts]
    # With no evidence, follow custom: scanners write one intensity before a colour in bytes, and
    # other programs write alpha or their own values after it.
    as_scanners_do = len(starts) == 2 and sample[:, starts[0] : starts[0] + 4].max() > 1
    likeness[int(as_scanners_do)] += 0.3
    return starts[int(np.argmax(likeness))]
