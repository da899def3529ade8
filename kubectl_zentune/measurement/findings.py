"""A job's profile: the causes that its baseline shows, each with its share, its line, and what to do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from kubectl_zentune.model.budget import NOTABLE, PHASES, Budget, Cause, Finding, Spot
from kubectl_zentune.model.profile import NOTABLE_THROTTLING, Profile
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import counted

CLEARLY_MORE = 1.5  # times; less than this is no reason to give for a difference
FACTORS = (2, 5, 10, 20, 50, 100, 200, 500, 1000)  # round numbers by which to lengthen an interval
MOST_PARTS, LEAST_PART = 3, 0.005  # that are named of a start-up; a smaller one would show as 0%


def profile_of(history: Sequence[TrialRecord]) -> Profile | None:
    """None until a baseline has given a value."""
    baselines = [trial for trial in history if trial.role == "baseline" and trial.state == "complete"]
    if not baselines:
        return None
    baseline = baselines[-1].measured
    gauges = baseline.gauges
    unchanged = (trial.measured for trial in history if trial.is_unchanged_job and trial.state == "complete")
    whole_run = next((each for each in unchanged if not each.cut_short and not each.resumed), None)
    profile = Profile(
        pace=baseline.pace,
        startup_seconds=baseline.startup_seconds,
        projected_seconds=whole_run.seconds if whole_run else baseline.projected_seconds,
        bottleneck="unknown",
        input_wait=gauges.get("input_wait"),
        cpu_throttled=gauges.get("cpu_throttled"),
        peak_memory=baseline.peak_memory,
        peak_gpu_memory=int(gauges.get("peak_gpu_memory", 0)) or None,
        gpu_memory=int(gauges.get("gpu_memory", 0)) or None,
    )
    budget = baseline.budget
    findings = findings_in(budget) if budget else []
    if profile.cpu_throttled and profile.cpu_throttled >= NOTABLE_THROTTLING:
        advice = f"The job is throttled {profile.cpu_throttled:.0%} of the time in training."
        advice += " Raise its CPU limit, or run fewer threads and workers."
        share = profile.cpu_throttled * (budget.training if budget else 1.0)
        findings.append(Finding("cpu-limit", share, advice=advice))
    if budget is None:  # a program with no PyTorch or JAX, or a study of an earlier release
        return replace(profile, bottleneck=profile.starved_of, findings=findings)
    findings.sort(key=lambda finding: -finding.share)
    profile = replace(profile, time=budget.time, findings=findings)
    return replace(profile, bottleneck=findings[0].cause if findings else "compute")


def findings_in(budget: Budget) -> list[Finding]:
    """In no order. Switches that slow every operation down are told whatever could be timed of them."""
    finders = (_input, _startup, _now_and_then, _waste, _debugging, _padding, _syncs, _ranks, _python)
    found = [each for finder in finders for each in finder(budget)]
    rank = budget.straggler[0] if budget.straggler else None
    return [
        each if each.cause in ("startup", "communication") else replace(each, rank=rank)
        for each in found
        if each.share >= NOTABLE or each.cause == "debugging"
    ]


def _spots(budget: Budget, label: str) -> list[tuple[Spot, float]]:
    return [(spot, share) for spot, share in budget.spots if spot.label == label]


def _at(cause: Cause, spots: list[tuple[Spot, float]], advice: str, share: float | None = None) -> Finding:
    """At the line with the most time. Its share is that of the spots, unless it is given."""
    file, line = next(((spot.file, spot.line) for spot, _ in spots if spot.file), (None, None))
    share = sum(each for _, each in spots) if share is None else share
    return Finding(cause, share, file, line, advice=advice)


def _gain(share: float) -> str:
    return f"up to {1 / max(1 - share, NOTABLE):.2f}x"


def _input(budget: Budget) -> Iterator[Finding]:
    spots, share = _spots(budget, "input"), budget.share("input")
    who = "The device runs dry while the loop waits" if budget.counts.get("device") else "The loop waits"
    advice = f"{who} for data. Making batches ahead of time, in workers or a thread, gives {_gain(share)}."
    at_starts = sum(each for spot, each in spots if spot.call == "epoch-start")
    if at_starts > share / 2:
        advice = (
            f"{who} for data as each epoch starts. persistent_workers=True gives {_gain(at_starts)}, but "
            "workers then miss any change that is made to the data set between epochs."
        )
    yield _at("input", spots, advice)


def _startup(budget: Budget) -> Iterator[Finding]:
    spots = _spots(budget, "startup")
    parts: dict[str, float] = defaultdict(float)
    for spot, share in spots:
        parts[spot.call or (f"line {spot.line}" if spot.line else "the rest")] += share
    largest = sorted(parts, key=lambda part: -parts[part])[:MOST_PARTS]
    named = ", ".join(f"{part} ({parts[part]:.0%})" for part in largest if parts[part] >= LEAST_PART)
    advice = f"Start-up goes into {named}. Doing that once, and keeping it on a volume or in the image,"
    yield _at("startup", spots, f"{advice} gives {_gain(max(parts.values(), default=0))}.")


def _now_and_then(budget: Budget) -> Iterator[Finding]:
    verbs: dict[Cause, str] = {"evaluation": "evaluates", "checkpoint": "saves"}
    for cause, verb in verbs.items():
        share, steps = budget.share(cause), budget.counts.get("steps", 1.0)
        every = max(round(steps / (budget.counts.get(cause) or 1.0)), 1)
        after = {factor: share / factor / (1 - share + share / factor) for factor in FACTORS}
        factor = next((each for each in FACTORS if after[each] <= NOTABLE), FACTORS[-1])
        period = counted(every, "step").removeprefix("1 ")
        advice = f"It {verb} about every {period}, which takes {share:.0%}."
        advice += f" Every {every * factor} steps it would take {after[factor]:.0%}."
        yield _at(cause, _spots(budget, cause), advice)


def _waste(budget: Budget) -> Iterator[Finding]:
    advice: dict[Cause, str] = {
        "garbage-collection": "Garbage is collected all the time. Removing gc.collect() and empty_cache() "
        "from the loop, or gc.freeze() before it where Python collects by itself, gives {}.",
        "recompiling": "It compiles after step 1; TORCH_LOGS=recompiles or JAX_LOG_COMPILES says why. "
        "For shapes that vary, padding to a few sizes, or torch.compile's dynamic=True, gives {}.",
    }
    for cause, text in advice.items():
        yield _at(cause, _spots(budget, cause), text.format(_gain(budget.share(cause))))


def _debugging(budget: Budget) -> Iterator[Finding]:
    counts, spots = budget.counts, _spots(budget, "debugging")
    timed = budget.training * counts.get("tracebacks", 0.0) / (counts.get("seconds") or 1.0)
    share = max(budget.share("debugging"), timed)
    switches = {"anomaly": "Anomaly detection", "blocking": "CUDA_LAUNCH_BLOCKING", "profiler": "A profiler"}
    names = [words for name, words in switches.items() if counts.get(name)]
    if counts.get("device") and (counts.get("anomaly") or counts.get("blocking")):
        share += _without_overlap(budget, budget.share("forward", "backward", "optimizer"))
    if names or share >= NOTABLE:
        advice = f"{' and '.join(names) or 'Debugging'} is on, and slows every operation, perhaps by more"
        yield _at("debugging", spots, f"{advice} than can be timed apart. Turn it off.", share)


def _without_overlap(budget: Budget, waiting: float) -> float:
    """What is lost where host and device take turns: the shorter turn could hide behind the longer."""
    busy = [rank.busy * budget.training for rank in budget.ranks if rank.busy is not None]
    step = budget.share("forward", "backward", "optimizer", "other")
    return max(min(waiting, *busy[:1], step - (median(busy) if busy else waiting)), 0.0)


def _padding(budget: Budget) -> Iterator[Finding]:
    tokens = budget.counts.get("tokens")
    if not tokens:
        return
    padding = 1 - budget.counts.get("real_tokens", 0.0) / tokens
    needless = 1 - budget.counts.get("needed_tokens", 0.0) / tokens
    is_fixed = needless > padding / 2
    cure = "Padding only to each batch's longest" if is_fixed else "Grouping by length, or packing,"
    share = (needless if is_fixed else padding) * budget.share("forward", "backward")
    advice = f"{padding:.0%} of the tokens are padding. {cure} gives {_gain(share)}."
    yield _at("padding", _spots(budget, "forward"), advice, share)


def _reads(budget: Budget) -> tuple[list[tuple[Spot, float]], float]:
    spots = [(spot, share) for spot, share in budget.spots if spot.call == "host-sync"]
    return spots, _without_overlap(budget, sum(each for _, each in spots))


def _syncs(budget: Budget) -> Iterator[Finding]:
    spots, share = _reads(budget)
    advice = f"The host waits for the device {budget.counts.get('reads', 0):.0f} times a step, as in .item()."
    yield _at("host-sync", spots, f"{advice} Keeping tensors, and reading once, gives {_gain(share)}.", share)


def _ranks(budget: Budget) -> Iterator[Finding]:
    spots, share = _spots(budget, "communication"), budget.share("communication")
    exchanges = budget.counts.get("exchanges", 0.0) / (budget.counts.get("optimizer_steps") or 1.0)
    advice = "Nothing overlaps these collectives. More work for each, or a faster link,"
    if exchanges > CLEARLY_MORE:
        share *= 1 - 1 / exchanges
        advice = f"An update has {exchanges:.0f} all-reduces where 1 would do. Putting the forward and the "
        advice += "backward pass of all but the last micro-batch under no_sync()"
    yield _at("communication", spots, f"{advice} gives {_gain(share)}.", share)
    if budget.straggler is None:
        return
    rank, waste = budget.straggler
    slow = next(each for each in budget.ranks if each.rank == rank)
    others = [each for each in budget.ranks if each is not slow]
    usual = {phase: median(each.time[phase] for each in others) for phase in PHASES}
    phase = max(PHASES, key=lambda each: slow.time[each] - usual[each])
    why = f"it spends {slow.time[phase]:.0%} on {phase}, and they {usual[phase]:.0%}"
    times = (slow.batch_elements or 0.0) / (median(each.batch_elements or 0.0 for each in others) or 1.0)
    if times > CLEARLY_MORE:
        why += f". Its batches are {times:.2g} times as large"
    advice = f"The others wait for rank {rank}: {why}. Even work gives {_gain(waste)}."
    yield _at("straggler", _spots(budget, phase), advice, waste)


def _python(budget: Budget) -> Iterator[Finding]:
    spots = [(spot, share) for spot, share in _spots(budget, "other") if spot.call != "host-sync"]
    # Without the reads, that much of the host's work would hide behind the device's.
    exposed = 1 - min(_reads(budget)[1] / (sum(share for _, share in spots) or 1.0), 1.0)
    spots = [(spot, share * exposed) for spot, share in spots]
    cure = "Doing it less often, or in another process, gives"
    for spot, share in spots:
        what = f"It calls {spot.call}" if spot.call else "This runs"
        yield _at("python", [(spot, share)], f"{what} outside the step. {cure} {_gain(share)}.")
    small = [(spot, share) for spot, share in spots if share < NOTABLE]
    share = sum(each for _, each in small)
    if share >= 2 * NOTABLE:  # any loop has a little of this
        yield _at("python", small, f"Work outside the step is spread over many lines. {cure} {_gain(share)}.")
