"""The command that puts views in one frame."""

import time
from pathlib import Path
from typing import Annotated

from surfrecon.cli import options
from surfrecon.cli.groups import Option
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import working


def align(
    scans: options.Scans,
    to: options.Destination,
    preview: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw each view in its own colour.")
    ] = None,
    *,
    reading: options.Reading,
    run: options.Running,
) -> None:
    """Put views in one frame, from any pose, and write them as one cloud.

    A view is a file, or a scan in an E57 or PTX file. One that fits nowhere, or equally well in
    several ways, is left out with a warning.

    \b
    Examples:
      surfrecon align view*.ply -o statue.ply
      surfrecon align stations.e57 -o room.ply --preview room.png --json
    """
    started = time.perf_counter()
    from surfrecon.formats.atomic import all_or_none, check_outputs
    from surfrecon.formats.write_file import CLOUD_SUFFIXES, check_format

    check_outputs([to.output, preview], scans)
    check_format(to.output, CLOUD_SUFFIXES)
    if preview:
        check_format(preview, [".png"])
    with working(run), all_or_none():
        from surfrecon.cloud.write import write_cloud
        from surfrecon.registration import align_cloud
        from surfrecon.views.views import view_names

        aligned = align_cloud(reading.read(scans, fields=None), view_names(scans), preview)
        write_cloud(to.output, aligned.cloud, ascii=to.ascii)
    if run.json or not run.quiet:
        facts = {"output": str(to.output), "seconds": round(time.perf_counter() - started, 3)}
        others = {"other_files": [str(preview)]} if preview else {}
        show(aligned.report | facts | others, as_json=run.json)
