from itertools import pairwise

import pytest

from kubectl_zentune.model.thinning import Thinned


@pytest.mark.parametrize("most", [2, 3, 7, 8, 64])
def test_the_first_the_latest_and_evenly_spaced_items_are_kept(most):
    series = Thinned(most)
    for number in range(1000):
        series.add(number)
        *spaced, latest = items = series.items
        assert (items[0], latest, series.count) == (0, number, number + 1)
        assert min(number + 1, most / 2) <= len(items) <= most
        assert len({after - before for before, after in pairwise(spaced)}) <= 1


def test_the_latest_item_can_be_replaced():
    series = Thinned(4)
    for number in range(10):
        series.add(None)
        series.latest = number
    assert (series.items, series.count) == ([0, 4, 8, 9], 10)
