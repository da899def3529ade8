"""A local study leaves the user's outputs alone, and its winner goes into no changed job in silence."""

from tests.support.builders import pytorchjob

PROGRAM = 'mkdir -p $2; echo trial > $2/model.pt; echo "Elapsed time: $((8 / $4)) seconds"'


def job(workers=1, batch=8, **fields):
    return pytorchjob(f"./train.sh --output_dir out --workers {workers} --batch {batch}", **fields)


def test_outputs_survive_and_export_names_what_has_changed(plugin):
    plugin.write("train.sh", f"#!/bin/sh\n{PROGRAM}").chmod(0o755)
    (plugin.folder / "out").mkdir()
    model, file = plugin.write("out/model.pt", "precious"), plugin.write("job.yaml", job())
    plugin.run(
        "tune", "-f", file, "--backend", "local", "--flag", "workers=1,4", "--minimize", "Elapsed time"
    )
    assert model.read_text() == "precious"

    for _ in range(2):  # the second time, the file has the winner's value
        assert "differs" not in plugin.run("export", "-f", file, "--in-place", "--force").stderr
    plugin.write("job.yaml", job(2, 16, image="other", resources={"limits": {"cpu": 1}}))
    said = plugin.run("export", "-f", file, "--force").stderr
    for words in (
        "image is other",
        "limits.cpu is 1, and was not set",
        "--workers is 2",
        "--batch is 16, and was 8",
    ):
        assert words in said
