import numpy as np
import pytest

from coil2coil.errors import InputError
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.series import Series, Volume

SIGMA = np.broadcast_to(np.linspace(5, 10, 48), (3, 48, 48))


def series(volumes, step=1.0, origin=0.0):
    volumes = np.asarray(volumes)
    steps, place = np.diag([step, step, 5.0]), np.full(3, origin)
    return Series(
        volumes.shape[1:], [Volume()] * len(volumes), volumes.__getitem__, steps, np.iscomplexobj(volumes), place
    )


def noise(count, channels):
    return SIGMA * np.random.default_rng(0).normal(size=(2 * channels, count, *SIGMA.shape))


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize(
    "scan",
    [
        lambda count: np.linalg.norm(noise(count, 1), axis=0),
        lambda count: np.linalg.norm(noise(count, 8), axis=0),
        lambda count: np.tensordot([1, 1j], noise(count, 1), 1),
        lambda count: noise(count, 1)[0],
    ],
    ids=["magnitude", "sum of squares", "complex", "real"],
)
def test_a_noise_scan_gives_the_level_of_one_real_component(scan, count):
    assert np.median(np.abs(NoiseLevel.from_noise_scan(series(scan(count))).sigma / SIGMA - 1)) < 0.05


@pytest.mark.parametrize("signal", [40, 400])
def test_a_scan_of_an_object_is_no_noise_scan(signal):
    parts = noise(3, 1)
    disc = signal * (np.hypot(*np.ogrid[-24:24, -24:24]) < 18)
    with pytest.raises(InputError, match="shows an object"):
        NoiseLevel.from_noise_scan(series(np.hypot(disc + parts[0], parts[1])))


def test_a_map_is_placed_by_position_and_filled_where_it_is_masked():
    masked = SIGMA.copy()
    masked[:, :6] = 0
    level = NoiseLevel.from_map(series([masked]))
    np.testing.assert_allclose(level.on_grid_of(series(np.ones((1, 3, 24, 24)), step=2)), SIGMA[:, ::2, ::2], rtol=1e-5)
    with pytest.raises(InputError, match="covers less than half"):
        level.on_grid_of(series([SIGMA], origin=40))


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_a_level_is_positive_and_finite(value):
    with pytest.raises(InputError, match="positive number"):
        NoiseLevel.uniform(value)
