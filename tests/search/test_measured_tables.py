"""The benchmark on measured tables, with a small table of our own."""

import itertools

import pytest

from benchmarks.simulation import replay
from benchmarks.simulation.tables import Table
from kubectl_zentune.search.search import knob_domain


@pytest.fixture
def table(tmp_path):
    lines = ["a,b,mode,throughput,peak_memory_gb"]
    for a, b, mode in itertools.product([1, 2, 4], [1, 2, 4], ["x", "y"]):
        if a * b <= 8 and (a, b, mode) != (1, 2, "y"):
            lines.append(f"{a},{b},{mode}," + ("," if b == 4 else f"{a * b + (mode == 'y')},{10 * b}"))
    (tmp_path / "small.csv").write_text("\n".join(lines))
    return Table.read(tmp_path / "small.csv")


def test_its_constraints_allow_the_listed_rows_and_no_others(table):
    domain = knob_domain(table.knobs, table.constraints)
    assert sorted(table.row(domain.params(row)) for row in domain.listed(100)) == sorted(table.rows)


@pytest.mark.parametrize("tuner", [replay.zentune, replay.default_sampler, replay.neighbours])
def test_each_tuner_starts_from_the_same_row_and_is_counted_until_it_has_run_the_best(table, tuner):
    study = tuner(table, 0)
    assert study.rows[0] == table.start(0)
    assert study.found_at == study.rows.index((4, 2, "y")) + 1
