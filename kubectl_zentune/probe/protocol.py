"""What the probe and the host agree on.

A record is one line in the container's log: MARKER, then a JSON object. Each has `v`, the VERSION; `kind`;
`sender`, which names the process; `clock`, the pod's monotonic time as it was written; and `ago`, the seconds
since what it tells of. Version 1 had no `v`, no numbers, and `pid` for `sender`.

Totals may be dropped, since the next says it all again:

    progress   steps, samples, batches, total_steps, skipped, wait     from rank 0
               looped: the most updates and the most batches that the program's loops allow
               compiled: the steps after the first that compiled, and the seconds
    gauges     values, wait, is_last                                   from every rank
    container  cpu_seconds, periods, throttled, memory, peak_memory    from one process in each pod

With its gauges, each rank tells how it has spent the time since it last did. The first is of the start-up:

    time       rank, seconds, is_startup, counts, facts, spots: rows of label, call, file, line and seconds

A one-off record has a `number` too, counted from 1 by each sender. It waits while the log is full, and is
written a second time a little later, since another stream's line may tear it:

    finished   as progress, at the program's end
    milestone  name, seconds, every
    settings   group, values: a part of the program's settings
    inspected  the parts so far make a whole
    answer     target, outcome (APPLIED or REFUSED), reason
    created    path: a new file or folder in a volume's folder, which is only in scratch
    restored   path: the file on a volume from which an optimizer got its state
    held       method, address, is_retry: a request that the fence held back
    updates    the fields of the host's `Updates`, from every rank
    draws      those of its `Draws`, from rank 0
    shared_out a loader's worker has read how many workers there are
    error      module, line, exception: a fault of the probe's own
"""

VERSION = 2
MARKER = b"\x1ezentune "
RECORD_BYTES = 4000  # a pipe keeps a write of this size in one piece
APPLIED = "applied"
REFUSED = "refused"

SETTINGS_VARIABLE = "ZENTUNE_PROBE"  # the trial's orders, as JSON
# Paths of the log's pipes, standard error first. In `PATH=LINK`, LINK is what the path led to at the start.
PIPES_VARIABLE = "ZENTUNE_PROBE_LOG"
USER_BASE_VARIABLE = "ZENTUNE_USERBASE"  # the program's own PYTHONUSERBASE
STAND_INS_VARIABLE = "ZENTUNE_STAND_INS"  # what the fence has put in front of PATH

SCRATCH = "/zentune-scratch"  # a trial's own folder, for what it writes
MADE_UP = "zentune-held"  # the name of all that a held request would have made
CODE_NAME = "zentune-probe"  # in the file name of every frame of the probe's code
LOOK_EVERY = 0.05  # seconds between looks at the stack; a short window then gives a share to a few points
SAVE_AFTER = 5  # steps from an evaluation that was brought forward to such a save
COMPARED_UPDATES = (
    3  # a warm-up's first has a rate of zero, so a layer that starts at zero shows in the third
)
WAVES = 8  # sums for each gradient; they tell the distance between two to within about a quarter


def digest_of(source: bytes) -> str:
    """Tells one script from another, whatever line ends and byte-order mark a checkout gave it."""
    import hashlib

    lines = source.decode("utf-8-sig", "replace").rstrip().encode().splitlines()
    return hashlib.sha256(b"\n".join(lines)).hexdigest()
