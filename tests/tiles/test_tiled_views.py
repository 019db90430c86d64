"""Poses and beams are settled once for a scan in tiles."""

import numpy as np
import scanner

import surfrecon


def test_tiles_align_their_views_and_obey_their_beams(scan, tiled):
    passer_by, eyes = scanner.ball((0.15, -0.55, 0.3), 0.15), scanner.ring(4)
    scenes = [scanner.union(scanner.TABLE, passer_by)] + 3 * [scanner.TABLE]
    true = [scanner.view(*pair, noise=0.002, pixels=110) for pair in zip(scenes, eyes, strict=True)]
    clouds = scanner.nudged(true, 0.01)
    paths = [scan(cloud.points, f"{n}.ply") for n, cloud in enumerate(clouds)]
    mesh, report, _ = tiled(paths, viewpoint=[cloud.viewpoints[0] for cloud in clouds])
    whole = surfrecon.fit_surface(clouds)
    assert np.abs(np.subtract(report["poses"], whole.report["poses"])).max() < 0.004
    assert np.quantile(np.abs(whole(mesh.vertices)), 0.9) < 0.004
    assert passer_by(mesh.vertices).min() > 0
