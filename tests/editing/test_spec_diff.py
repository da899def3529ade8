from kubectl_zentune.editing.yaml_diff import spec_diff
from tests.support.builders import pytorchjob


def test_each_part_names_its_replica_and_is_not_indented():
    before, after = (pytorchjob(f"train --n {n}", master=True) for n in (1, 2))
    part = "@@ spec.pytorchReplicaSpecs.{} @@\n  - -c\n- - train --n 1\n+ - train --n 2"
    assert spec_diff(before, after) == "\n".join(map(part.format, ("Master", "Worker")))
    assert spec_diff(before, before) == ""
