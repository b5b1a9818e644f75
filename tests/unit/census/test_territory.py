"""The minimum convex polygon."""

import numpy as np
import pytest
import shapely

from station.census.territory import estimate_territory


@pytest.mark.parametrize("seed", range(3))
def test_the_territory_equals_shapelys_convex_hull_of_the_inner_95_percent(seed):
    positions_m = np.random.default_rng(seed).uniform((0, 0), (10, 6), (200, 2))
    centre_m = np.median(positions_m, axis=0)
    inliers_m = positions_m[np.linalg.norm(positions_m - centre_m, axis=1).argsort()[:190]]
    hull = shapely.MultiPoint(inliers_m).convex_hull
    territory = estimate_territory(*positions_m.T, np.zeros(200, dtype=bool))
    assert territory.estimator == "95% minimum convex polygon"
    assert territory.centre == pytest.approx(centre_m, abs=0.005)
    assert territory.area_m2 == pytest.approx(hull.area, abs=0.06)
    assert shapely.Polygon(territory.polygon).symmetric_difference(hull).area < 0.15


@pytest.mark.parametrize(("edge_count", "is_cut"), [(4, False), (5, True)])
def test_a_territory_is_cut_by_range_from_5_percent_of_its_songs_located_or_not(edge_count, is_cut):
    x_m = np.where(np.arange(100) < 2, np.nan, 4.0)
    territory = estimate_territory(x_m, x_m, np.arange(100) < edge_count)
    assert (territory.cut_by_range, territory.polygon) == (is_cut, [[4, 4]])
