"""The command that classifies a raw survey: `ground`."""

import time

from surfrecon.cli import options
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import working
from surfrecon.cli.terrain import Building
from surfrecon.cli.tiling import connected


def ground(
    scans: options.Scans,
    output: options.Output,
    building: Building = None,
    columns: options.Columns = None,
    *,
    tiling: options.Tiling,
    run: options.Running,
) -> None:
    """Mark the ground as class 2, low noise as 7 and the rest as 1: LAS, LAZ or PLY.

    From LAS or LAZ to either, nothing else changes. A scan without a CRS must be in metres.

    \b
    Examples:
      surfrecon ground drone.laz -o classified.laz
      surfrecon ground docks.laz --building 250 --memory 2GB -o classified.laz
    """
    started = time.perf_counter()
    with working(run), connected(tiling.scheduler, None) as client:
        from surfrecon.terrain.classify import classify_file

        facts = classify_file(
            scans,
            output,
            building=building,
            columns=columns,
            memory=tiling.memory,
            client=client,
            workdir=tiling.workdir,
            threads=run.threads,
        )
    if run.json or not run.quiet:
        show(facts | {"seconds": round(time.perf_counter() - started, 3)}, as_json=run.json)
