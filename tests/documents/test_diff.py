from kubectl_zentune.documents.diff import spec_diff
from tests.support.builders import pytorchjob


def test_each_part_names_its_replica_and_is_not_indented():
    before, after = (pytorchjob(f"train --n {n}", master=True) for n in (1, 2))
    part = "@@ spec.pytorchReplicaSpecs.{} @@\n  - -c\n- - train --n 1\n+ - train --n 2"
    assert spec_diff(before, after) == "\n".join(map(part.format, ("Master", "Worker")))
    assert spec_diff(before, before) == ""


def test_an_added_key_is_not_shown_under_the_end_of_the_block_before_it():
    limits = {"limits": {"cpu": 1}}
    before, after = pytorchjob(resources=limits), pytorchjob(resources=limits, workingDir="/w")
    assert spec_diff(before, after) == "@@ spec.pytorchReplicaSpecs.Worker @@\n+ workingDir: /w"


def test_an_added_variable_is_shown_whole_though_the_one_before_has_its_value():
    before, after = pytorchjob(env={"A": "1"}), pytorchjob(env={"A": "1", "B": "1"})
    assert spec_diff(before, after).splitlines()[1:] == ["+ - name: B", '+   value: "1"']


def test_a_removed_replica_type_is_not_headed_by_its_neighbour():
    diff = spec_diff(pytorchjob(master=True), pytorchjob(master=True, workers=0))
    assert diff.splitlines()[:2] == ["@@ spec.pytorchReplicaSpecs @@", "- Worker:"]
