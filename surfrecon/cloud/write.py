"""A cloud into a file, with all that its points carry."""

from surfrecon.cloud.cloud import PointCloud
from surfrecon.formats.atomic import PathLike
from surfrecon.formats.notes import header_notes
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file


def write_cloud(path: PathLike, cloud: PointCloud, *, ascii: bool = False) -> None:
    """Write a PLY, or an OBJ, which has room only for normals and colours."""
    fields = {"classification": cloud.classes, "weight": cloud.weights, "view": cloud.views}
    if cloud.viewpoints is not None:
        fields |= {f"sensor_{axis}": cloud.viewpoints[:, n] for n, axis in enumerate("xyz")}
    columns = dict(cloud.fields) | {name: v for name, v in fields.items() if v is not None}
    notes = header_notes({"crs": cloud.crs})
    geometry = Geometry(
        cloud.points, None, cloud.normals, cloud.colors, None, notes, tuple(columns.items())
    )
    write_file(path, geometry, ascii=ascii)
