"""Models written after the method was fixed, and blind to it. They judge it: never tune it on them."""

from math import ceil, exp, expm1, log, sqrt

from benchmarks.simulation.jobs import FLAG, landscape, powers

# Utterance lengths in frames, and how often each occurs: a short mode, and a pile under the recording limit.
_UTTERANCES = {
    n: exp(-(log(n / 330) ** 2) / 0.5) / n + 1.6e-3 * exp(-(((n - 1450) / 90) ** 2))
    for n in range(50, 1601, 25)
}


def _speech_buckets(p):
    """Sawtooth: padding summed over a histogram of lengths, against one compilation for each shape."""
    seconds, shapes = 0.0, set()
    spread = 1 + 1.5 / sqrt(p["sort_window"])  # longest in a step over the typical length
    for length, weight in _UTTERANCES.items():
        longest = min(1600, length * spread)
        padded = ceil(longest / p["pad_multiple"]) * p["pad_multiple"]
        rows = p["frames_per_step"] // padded // p["row_multiple"] * p["row_multiple"]
        rows = max(rows, p["row_multiple"])
        if rows * padded * (1 + padded / 2400) * (0.4 if p["remat"] else 1) > 60_000:
            return None
        frame = 5e-6 * (1 + padded / 6000) * (1.28 if p["remat"] else 1)
        frame *= (1.12 if padded % 128 else 1) * (1.08 if rows % 8 else 1)  # relayout copies
        seconds += weight * (padded * frame + 0.035 / rows)
        shapes.add(padded)
    compiling = 45 * len(shapes) * (1.2 if p["remat"] else 1) / 1.5e6  # over 1.5 million utterances
    return seconds / sum(_UTTERANCES.values()) + compiling + 2e-5 * log(p["sort_window"])


def _actor_learner(p):
    """Closed queueing network: groups of environments circulate between simulators and policy servers."""
    envs = p["actors"] * p["envs_per_actor"]
    if envs * 0.09 > 160 or p["policy_servers"] * 2.5 + envs * p["rollout"] * 1.1e-4 > 22:
        return None
    halves = 2 if p["double_buffer"] else 1
    group = p["envs_per_actor"] / halves
    simulate = group * 4e-4 * (1 + 0.7 / sqrt(group)) + 1.5e-4
    message = {"pipe": 2e-4 + 4.5e-5 * group, "shared_memory": 1e-4 + 5e-6 * group}[p["transport"]]
    infer = (6e-4 + 1.2e-5 * group + message) * (1 + 0.18 * (p["policy_servers"] - 1))
    cores = min(p["actors"], 32 - p["policy_servers"])
    stations = [(simulate + message, cores), (infer, p["policy_servers"])]
    delay = sum(service * (1 - 1 / servers) for service, servers in stations)
    demands = [service / servers for service, servers in stations]
    queues, rate = [0.0, 0.0], 0.0
    for population in range(1, p["actors"] * halves + 1):  # mean-value analysis
        waits = [demand * (1 + queue) for demand, queue in zip(demands, queues, strict=True)]
        rate = population / (delay + sum(waits))
        queues = [rate * wait for wait in waits]
    learn = 4e-5 + 0.06 / (envs * p["rollout"])  # four epochs over each rollout, while the actors wait
    return 1 / (rate * group) + learn


def _object_store(p):
    """Congestion collapse: reads in flight hide heavy-tailed latency until the store throttles them."""
    flight, size = p["connections"], p["part_mb"]
    if size * (flight + p["read_ahead"]) * 8 > 48_000:  # eight ranks share the host's memory
        return None
    first_byte, client_limit = {"python": (0.06, 420), "crt": (0.035, 1400)}[p["client"]]
    typical = first_byte + size / 85
    flight = min(flight, p["read_ahead"])
    hedge = p["hedge_ms"] / 1000
    duplicates = min(1.0, (typical / hedge) ** 2.5)
    tail = min(2.5, hedge + typical)  # a slow part holds up the ordered stream behind it
    blocked = 0.015 * tail * max(0.0, 1 - p["read_ahead"] / flight * typical / (tail + typical))
    per_part = max(typical / flight + blocked, size * (1 + duplicates) / client_limit)
    load = (1 + duplicates) / per_part / 86  # 64 ranks share 5,500 requests a second
    backoff = {"legacy": 2.2, "standard": 1.5, "adaptive": 1.1}[p["retry_mode"]]
    per_part *= max(1.0, load) ** backoff * (1.07 if p["retry_mode"] == "adaptive" else 1)
    read = 0.6 * per_part / size * (1 + size / 250)  # 0.6 MB a sample; the last part of a shard is ragged
    gpu = 1.5e-3 * (1 + p["connections"] / 900)
    return max(gpu, read) + 0.15 * min(gpu, read)


def _offload_budget(p):
    """Knapsack: four speed-ups buy from one pool of memory, and the allocator thrashes near its limit."""
    rows, kept = p["micro_batch"], p["layers_kept"]
    fixed = 9 + 26 * p["resident_parameters"] + 52 * p["optimizer_on_gpu"] + 3e-3 * p["prefetch_mb"]
    activations = rows * (1.7 + 0.68 * kept)
    slack = {"native": 1.25, "max_split": 1.12, "expandable": 1.03}[p["allocator"]]
    memory = fixed + activations * slack
    if memory > 79:
        return None
    compute = rows * 0.42 * (1 + (40 - kept) / 120) + 0.12
    gather = 2.3 * (1 - p["resident_parameters"])
    hidden = min(gather, compute) * p["prefetch_mb"] / (p["prefetch_mb"] + 250)
    update = 5.5 * (1 - p["optimizer_on_gpu"]) + 0.2
    retries = 1 + 0.45 * (max(0.0, memory - 71) / 8) ** 2
    overhead = {"native": 1.0, "max_split": 1.03, "expandable": 1.01}[p["allocator"]]
    return (compute + gather - hidden) * retries * overhead / rows + update / 32


def _spot_checkpoints(p):
    """Renewal process: lost work grows exponentially with nodes times the interval between saves."""
    nodes = p["nodes"]
    writers = nodes if p["sharded_save"] else 1
    bandwidth = min(writers * 0.9, {"nfs": 1.2, "object": 9.0, "lustre": 22.0}[p["storage"]])
    write = 420 / bandwidth + {"nfs": 0.2, "object": 0.5, "lustre": 0.9}[p["storage"]] * writers
    if p["async_save"] and 420 / writers > 200:  # staged in host memory
        return None
    step = 150 / nodes + 1.1 + 0.018 * nodes
    work = p["save_every"] * step
    stall = write
    if p["async_save"]:
        stall = 42 / writers + 0.12 * min(write, work) + max(0.0, write - work)
    failures = nodes / (36 * 3600)
    waiting = 420 * exp(-p["spare_nodes"] / (0.5 + nodes / 24))
    restart = 60 + 1.5 * nodes + 0.7 * write + waiting + (write if p["async_save"] else 0)
    wall = exp(failures * restart) * expm1(failures * (work + stall)) / failures
    return wall / p["save_every"] / 1024 * (1 + 0.006 * p["spare_nodes"])


def _rlhf_rollouts(p):
    """Crossover: speculation helps a memory-bound decoder, hurts a compute-bound one; preemption thrashes."""
    draft, graphs = p["draft_tokens"], p["cuda_graphs"]
    if 80 * p["memory_fraction"] + (9 if p["offload_trainer"] else 33) + (2 if graphs else 0) > 80:
        return None
    pool = 80 * p["memory_fraction"] - 16 - (2.5 if draft else 0) - p["prefill_tokens"] / 4096
    if pool < 1:
        return None
    sequence_gb = 0.2 if p["kv_dtype"] == "bf16" else 0.1
    room = pool / sequence_gb
    running = min(p["max_sequences"], room)
    preempted = max(0.0, 1 - room / (1.15 * p["max_sequences"]))
    accepted = (1 - 0.66 ** (draft + 1)) / 0.34

    def token(n):
        dense = max(6e-3, n * (draft + 1) * 3.2e-5)
        attention = n * sequence_gb / 2600 * (1.25 if p["kv_dtype"] == "fp8" else 1) * (1 + 0.06 * draft)
        launch = (1e-3 if graphs else 7e-3) * (1 + 0.35 * draft)
        return (dense + attention + launch + draft * (8e-4 + 6e-6 * n)) / accepted

    decode = 700 * token(running) / running * (1 + 0.5 * preempted)
    prefill = 0.03 * (1 + 700 / p["prefill_tokens"]) * (1 + 2.5 * preempted)
    stragglers = 1800 * token(6) / 1024  # the longest answers finish almost alone
    return decode + prefill + stragglers + 0.06 + (9 / 1024 if p["offload_trainer"] else 0)


def _video_decode(p):
    """Moving ridge: clips are split between two decoders, and the best split follows the other knobs."""
    share, sessions = p["gpu_decode_percent"] / 100, p["decoder_sessions"]
    if 20 + p["micro_batch"] * 1.5 + (sessions * 1.4 if share else 0) > 79:
        return None
    on_gpu = p["resize_on"] == "gpu"
    frames = {"exact": 1.0, "indexed": 0.72}[p["seek"]]
    cpu_clip = 0.21 * frames + (0.012 if on_gpu else 0.07)
    cores = min(p["workers"], 12) + 0.25 * max(0, p["workers"] - 12)  # the rest are hyperthreads
    cpu = ((1 - share) * cpu_clip + 0.008) / cores
    engines = min(sessions, 5) * (1 - 0.025 * max(0, sessions - 5))
    hardware = share * (0.062 * frames + 0.014) / engines
    train = 9e-3 + 0.018 / p["micro_batch"] + share * (1.2e-3 + 1e-4 * sessions)
    train += (1 - share) * 1.3e-3 if on_gpu else 0  # full-size frames cross the bus
    train *= 1 + 0.012 * max(0, p["workers"] - 11)
    return max(cpu, hardware, train)


def _rank_stragglers(p):
    """Expected maximum over ranks: each random stall masks the smaller ones, so fixes pay in order."""
    ranks = 8 * p["nodes"]
    collect = p["gc_threshold"]
    pause = (0.25 + 0.06 * log(collect / 700)) * (0.2 if p["gc_freeze"] else 1)
    stalls = [  # seconds, and the chance for one rank in one step
        (pause, min(1.0, 14 / collect)),
        (0.45, 0.04 / p["prefetch"] ** 1.7),
        (0.16, {"none": 0.03, "socket": 0.002, "core": 0.006}[p["cpu_binding"]]),
        (0.11, 0.05 * exp((p["clock_mhz"] - 1980) / 55)),  # thermal throttling
    ]
    expected, clear = 0.0, 1.0
    for seconds, chance in sorted(stalls, reverse=True):
        nobody = (1 - chance) ** ranks
        expected += clear * (1 - nobody) * seconds
        clear *= nobody
    compute = 5.2 / p["nodes"] * (0.35 + 0.65 * 1980 / p["clock_mhz"])
    sync = 0.03 + 0.004 * p["nodes"] + 0.07 / p["log_every"]
    return (compute + sync + expected + 0.0012 * p["prefetch"]) / 2048


# fmt: off
NEW_SHAPES = {
    "speech_buckets": landscape(
        _speech_buckets, 140, 0.02,
        pad_multiple=(256, [16, 32, 64, 96, 128, 192, 256, 320, 384, 512, 640, 800, 1024]),
        frames_per_step=(16_000, [4000, 8000, 12_000, 16_000, 24_000, 32_000, 48_000, 64_000, 96_000]),
        row_multiple=(8, powers(1, 32)), sort_window=(64, [1, 4, 16, 64, 256, 1024]), remat=(False, FLAG)),
    "actor_learner": landscape(
        _actor_learner, 20, 0.05,
        actors=(16, [4, 8, 12, 16, 24, 32, 48, 64]), envs_per_actor=(8, powers(2, 128)),
        policy_servers=(1, [1, 2, 3, 4, 6]), rollout=(32, powers(16, 256)), double_buffer=(False, FLAG),
        transport=("pipe", ["pipe", "shared_memory"])),
    "object_store": landscape(
        _object_store, 35, 0.05,
        connections=(8, powers(2, 256)), part_mb=(8, powers(1, 128)), read_ahead=(16, powers(4, 512)),
        hedge_ms=(5000, [50, 100, 200, 500, 1000, 2000, 5000]), client=("python", ["python", "crt"]),
        retry_mode=("legacy", ["legacy", "standard", "adaptive"])),
    "offload_budget": landscape(
        _offload_budget, 110, 0.025,
        micro_batch=(8, [1, 2, 4, 6, 8, 12, 16]), layers_kept=(0, [0, 1, 2, 4, 8, 16, 40]),
        resident_parameters=(0.0, [0.0, 0.25, 0.5, 0.75, 1.0]),
        optimizer_on_gpu=(0.0, [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]),
        prefetch_mb=(100, [50, 100, 250, 500, 1000, 2000, 4000]),
        allocator=("native", ["native", "max_split", "expandable"])),
    "spot_checkpoints": landscape(
        _spot_checkpoints, 150, 0.045,
        nodes=(64, [8, 16, 24, 32, 48, 64, 96, 128]),
        save_every=(200, [10, 20, 50, 100, 200, 500, 1000, 2000]), spare_nodes=(0, [0, 1, 2, 4, 8, 16]),
        storage=("object", ["nfs", "object", "lustre"]), sharded_save=(True, FLAG), async_save=(False, FLAG)),
    "rlhf_rollouts": landscape(
        _rlhf_rollouts, 120, 0.035,
        max_sequences=(256, powers(16, 1024)), memory_fraction=(0.4, [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]),
        draft_tokens=(0, [0, 1, 2, 3, 5, 8]), prefill_tokens=(2048, powers(512, 16384)),
        kv_dtype=("bf16", ["bf16", "fp8"]), cuda_graphs=(True, FLAG), offload_trainer=(False, FLAG)),
    "video_decode": landscape(
        _video_decode, 45, 0.03,
        gpu_decode_percent=(0, list(range(0, 101, 10))), decoder_sessions=(2, [1, 2, 3, 4, 6, 8, 12]),
        workers=(8, [2, 4, 6, 8, 12, 16, 24]), micro_batch=(16, [4, 8, 16, 24, 32, 48]),
        resize_on=("cpu", ["cpu", "gpu"]), seek=("exact", ["exact", "indexed"])),
    "rank_stragglers": landscape(
        _rank_stragglers, 90, 0.04,
        nodes=(16, [4, 8, 16, 32]), gc_threshold=(700, [700, 2000, 10_000, 50_000]), gc_freeze=(False, FLAG),
        prefetch=(2, powers(1, 32)), cpu_binding=("none", ["none", "socket", "core"]),
        clock_mhz=(1980, [1380, 1500, 1620, 1740, 1860, 1980]), log_every=(10, [1, 10, 100])),
}
# fmt: on
