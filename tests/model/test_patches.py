from kubectl_zentune.model.jobs.manifests import apply_patch


def test_a_patch_merges_maps_and_replaces_the_rest():
    source = {"a": {"b": 1, "c": [1, 2]}, "d": {"e": 1}}
    assert apply_patch(source, {"a": {"c": [3]}, "d": None}) == {"a": {"b": 1, "c": [3]}, "d": None}
    assert source["a"]["c"] == [1, 2]
