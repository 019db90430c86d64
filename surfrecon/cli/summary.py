"""What a command found, on standard output: as JSON, or as a few aligned lines."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from surfrecon.cli.terminal import warned

_CRS_LENGTH = 70


def show(facts: Mapping[str, Any], *, as_json: bool, more: Iterable[tuple[str, str]] = ()) -> None:
    """Print all of `facts` as JSON, or as text those that a person wants, and `more` lines."""
    from surfrecon.formats.write_text import printable

    if as_json:
        warnings = list(dict.fromkeys([*facts.get("warnings", ()), *warned.get(())]))
        print(json.dumps(_finite({**facts, "warnings": warnings}), indent=2))
        return
    encoding = sys.stdout.encoding or "utf-8"
    for label, text in _lines(facts, more):
        line = printable(f"{label:<10} {text}")
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def _finite(value: Any) -> Any:
    """`value` with None for each NaN or infinity, for which JSON has no words."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _lines(facts: Mapping[str, Any], more: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    if "file" in facts:
        yield "File", facts["file"]
    yield from _cloud_lines(facts)
    yield from _view_lines(facts)
    yield from _object_lines(facts)
    for name in ("spacing", "noise", "voxel_size", "tolerance"):
        if facts.get(name) is not None:
            yield name.replace("_", " ").capitalize(), f"{facts[name]:.3g}"
    if facts.get("held_out_error") is not None:
        yield "Held out", f"{facts['held_out_error']:.3g} rms, of points from a fit without them"
    if facts.get("surface"):
        yield "Surface", facts["surface"]
    yield from _closing_lines(facts)
    if "tiles" in facts:
        yield "Tiles", f"{facts['tiles']:,}"
    yield from _mesh_lines(facts)
    yield from more
    yield from _place_lines(facts)
    for name in ("deviation", "gap"):
        if name in facts:
            yield name.capitalize(), ", ".join(f"{k} {v:.3g}" for k, v in facts[name].items())
    if "within" in facts:
        yield "Within", f"{facts['within']:.2%} of the points"
    if facts.get("missed") is not None:
        missed, unsupported = facts["missed"], facts["unsupported"]
        yield "Check", f"misses {missed:.1%} of the points; {unsupported:.1%} of its area has none"
    if "output" in facts:
        yield "Wrote", f"{facts['output']} in {facts['seconds']:.1f} s"
    for name in facts.get("other_files", ()):
        yield "Wrote", name


def _cloud_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "points_read" in facts:
        text = f"{facts['points_read']:,}"
        if "points_used" in facts:
            text = f"{facts['points_used']:,} used of {text}"
        if facts.get("outliers"):
            text += f", {_count(facts['outliers'], 'outlier')} removed"
        if facts.get("dropped"):
            text += f", {_count(facts['dropped'], 'non-finite row')} dropped"
        if facts.get("classed_as_noise"):
            text += f", {facts['classed_as_noise']:,} classed as noise left out"
        if facts.get("beyond"):
            text += f", {facts['beyond']:,} beyond the greatest distance left out"
        yield "Points", text
    if facts.get("normals"):
        repaired = facts.get("normals_repaired")
        yield "Normals", f"{repaired:,} repaired" if repaired else facts["normals"]
    if "fields" in facts:
        yield "Fields", ", ".join(["positions", *facts["fields"]])
    for code, count in (facts.get("classes") or {}).items():
        yield f"Class {code}", _count(count, "point")


def _object_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if facts.get("one_thing_on_a_plane"):
        yield "Object", "one thing seems to stand on a plane; --object keeps it alone, and closed"
    if not (found := facts.get("object")):
        return
    others = f"{_count(found['elsewhere'], 'point')} of other things"
    if found["support"] is None:
        yield "Object", f"no support was found, so the main part is kept; left out {others}"
    else:
        up = " ".join(f"{round(c, 3) + 0:g}" for c in found["support"]["up"])
        yield "Object", f"stands on a support whose normal is {up}"
        yield "Left out", f"{_count(found['on_support'], 'point')} of the support, and {others}"


def _closing_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if count := facts.get("openings"):
        text = f"{_count(count, 'opening')} or unseen side{'s' * (count > 1)}"
        share = f"{facts['unsupported']:.0%} of the area"
        yield "Closed", f"{text}, with {share}; --surface open leaves such places open"
    if wall := facts.get("wall"):
        yield "Wall", f"what is thinner, or was seen from one side, is made about {wall:.2g} thick"


def _views_text(count: int, disagreement: Mapping[str, float] | None) -> str:
    if disagreement is None:
        return f"{count:,}, which do not overlap"
    text = f"{count:,}, which disagree by {disagreement['before']:.3g}"
    if not (move := disagreement["largest_move"]):
        return f"{text}; none was moved"
    return (
        f"{text}, and by {disagreement['after']:.3g} once aligned; the largest move is {move:.3g}"
    )


def _view_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if facts.get("searched"):
        placed = [number for number, pose in enumerate(facts["poses"], 1) if pose]
        text = f"{len(placed)} of {len(facts['poses'])} placed, in the frame of view {placed[0]}"
        yield "Views", f"not in one frame, so their poses were searched for: {text}"
    elif len(facts.get("poses", ())) > 1:
        yield "Views", _views_text(len(facts["poses"]), facts.get("disagreement"))
    for number, view in enumerate(facts.get("views", ()), 1):
        text = "left out" if view["overlap"] is None else f"overlap {view['overlap']:.0%}"
        if view["residual"] is not None:
            text += f", residual {view['residual']:.3g}"
        yield f"View {number}", f"{view['name']}: {text}"
    if pose := facts.get("pose"):
        cosine = (pose[0][0] + pose[1][1] + pose[2][2] - 1) / 2
        yield "Aligned", f"turned by {math.degrees(math.acos(max(-1, min(cosine, 1)))):.2f} degrees"


def _mesh_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "faces" not in facts:
        return
    yield "Mesh", f"{_count(facts['faces'], 'face')}, {facts['vertices']:,} vertices"
    genus = "edges not manifold" if facts["genus"] is None else f"genus {facts['genus']}"
    counts = f"{_count(facts['parts'], 'part')}, {_count(facts['holes'], 'hole')}"
    yield "Topology", f"{'closed' if facts['closed'] else 'not closed'}, {counts}, {genus}"
    if "crossings" in facts:
        yield "Crossings", f"{_count(facts['crossings'], 'pair')} of faces"
    if facts["volume"] is not None:
        yield "Volume", f"{facts['volume']:.6g}"


def _place_lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "bounds" in facts:
        low, high = facts["bounds"]
        yield "Bounds", "  to  ".join(" ".join(f"{c:.10g}" for c in end) for end in (low, high))
        yield "Size", " x ".join(f"{b - a:.4g}" for a, b in zip(low, high, strict=True))
    if facts.get("origin"):
        origin = " ".join(f"{c:.15g}" for c in facts["origin"])
        axes = f", axes {facts['axes']}" if "axes" in facts else ""
        yield "Origin", f"{origin}, scale {facts['scale']:.15g}{axes}"
    if crs := facts.get("crs"):
        crs = " ".join(crs.split())
        yield "CRS", crs if len(crs) <= _CRS_LENGTH else f"{crs[:_CRS_LENGTH]}..."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
