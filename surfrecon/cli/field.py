"""The command that writes a distance field."""

import time
from pathlib import Path
from typing import Annotated

import surfrecon
from surfrecon.cli import options
from surfrecon.cli.groups import Argument, Option
from surfrecon.cli.kernel import kernel_files, load_kernel
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import working


def field(
    surface: Annotated[Path, Argument(metavar="SURFACE", help="A file from --save-surface.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .npz or .vti file.")],
    step: Annotated[
        float | None,
        Option(
            metavar="LENGTH",
            callback=options.positive,
            help="Between nodes.  [default: 1/128 of the longest side]",
        ),
    ] = None,
    bounds: Annotated[
        options.Box | None,
        Option(
            metavar="X0 Y0 Z0 X1 Y1 Z1",
            help="The box to cover.  [default: the scan, with a margin]",
        ),
    ] = None,
    kernel: options.KernelText = None,
    *,
    run: options.Running,
) -> None:
    """Write the signed distance to a saved surface on a grid: NPZ or VTI.

    It is negative inside. A surface that was fitted with your own kernel needs the same --kernel.

    \b
    Examples:
      surfrecon reconstruct room.e57 -o room.ply --save-surface room.surface
      surfrecon field room.surface --step 0.05 -o room.vti
    """
    started = time.perf_counter()
    from surfrecon.formats.atomic import check_outputs
    from surfrecon.formats.write_file import check_format
    from surfrecon.formats.write_volume import VOLUME_SUFFIXES, require_disk, write_volume

    check_outputs([output], [surface, *kernel_files(kernel)])
    check_format(output, VOLUME_SUFFIXES)
    with working(run):
        from surfrecon.field.lattice import BYTES_PER_NODE, axis_units

        theta = surfrecon.load_surface(surface, kernel=load_kernel(kernel))
        steps = None if step is None else step / axis_units(theta._frame)
        lattice = theta._lattice(steps, bounds and (bounds[:3], bounds[3:]))
        require_disk(output, BYTES_PER_NODE * lattice.size)
        values, crs = theta._on_lattice(lattice), theta.report.get("crs")
        write_volume(output, values, lattice.origin, lattice.steps, crs)
    if run.json or not run.quiet:
        corners = lattice.origin, lattice.nodes(lattice.size - 1, lattice.size)[0]
        least, most = float(values.min()), float(values.max())
        facts = {
            "shape": list(lattice.shape),
            "step": lattice.steps.tolist(),
            "bounds": [corner.tolist() for corner in corners],
            "range": [least, most],
            "crs": crs,
            "output": str(output),
            "seconds": round(time.perf_counter() - started, 3),
        }
        lines = [
            ("Nodes", " x ".join(f"{count:,}" for count in lattice.shape)),
            ("Step", " x ".join(f"{length:.4g}" for length in lattice.steps)),
            ("Distance", f"{least:.4g} to {most:.4g}"),
        ]
        show(facts, as_json=run.json, more=lines)
