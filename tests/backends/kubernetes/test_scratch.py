"""A failure that our own scratch folder causes says so, and names a way out."""

from kubectl_zentune.backends.kubernetes.diagnosis.exits import with_scratch_advice
from kubectl_zentune.model.events import Failure
from tests.workloads.jobs import DATA, job, trial


def test_a_scratch_folder_that_cannot_be_mounted_is_not_answered_with_the_same_advice():
    words = 'error mounting "/var/x" to rootfs at "/data/new": mkdirat /run/data/new: read-only file system'
    failure = with_scratch_advice(Failure("read-only", words), trial(job(**DATA), scratch=("/data/new",)))
    assert "/data/new for --scratch does not exist" in failure.message
    assert "--writable data" in failure.hint


def test_a_full_disk_is_put_down_to_scratch_only_where_a_volume_would_have_held_it():
    evicted = Failure(
        "crashed", "Pod ephemeral local storage usage exceeds the total limit of containers 10Mi."
    )
    assert "scratch" in with_scratch_advice(evicted, trial(job("t.py --output_dir /data/o", **DATA))).message
    assert "scratch" in with_scratch_advice(evicted, trial(job(**DATA))).message
    assert with_scratch_advice(evicted, trial(job())) == evicted
