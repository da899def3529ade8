"""Models of other shapes than the shared ones. The method was improved with them, so they flatter it."""

from math import ceil, log2

from benchmarks.simulation.jobs import FLAG, landscape, powers


def _thread_ridge(p):
    """A diagonal ridge: processes times threads should match 48 cores, with a slight tilt along it."""
    used = p["processes"] * p["threads"]
    waste = 48 / used if used < 48 else (used / 48) ** 0.6
    return 2e-3 * waste * (1 + 0.012 * p["threads"] + 0.015 * p["processes"]) * (0.9 if p["bind"] else 1)


def _pipeline(p):
    """Model parallelism: too little of it runs out of memory, and a pipeline has a bubble."""
    shards = p["tensor"] * p["stages"]
    if 300 / shards + p["micro"] * (3 if p["recompute"] else 22) / p["tensor"] > 80:
        return None
    chunks = max(1, 512 * shards // (64 * p["micro"]))
    bubble = 1 + (p["stages"] - 1) / chunks + 0.02 * p["stages"]
    small_kernels = 1 + 0.12 * p["tensor"] / p["micro"]
    return (
        0.02 * bubble * small_kernels * (1 + 0.05 * log2(p["tensor"]) ** 2) * (1.3 if p["recompute"] else 1)
    )


def _kernel_tiles(p):
    """A sawtooth: tiles run in whole waves over 108 processors, and large ones do not fit."""
    rows, columns = p["tile_rows"], p["tile_columns"]
    if (rows + columns) * p["buffers"] > 1200:
        return None
    waves = ceil(ceil(3000 / rows) * ceil(2500 / columns) / 108)
    tile = rows * columns * (1 + 24 / rows + 24 / columns) * (1 + 0.4 / p["buffers"] ** 2)
    return 2e-8 * waves * tile * (1 + 0.06 * log2(rows * columns / p["warps"] / 2048) ** 2)


def _two_basins(p):
    """Each strategy has its own best settings, and the better one looks worse from the default."""
    bucket, depth = log2(p["bucket_mb"]), p["prefetch_layers"]
    if p["strategy"] == "replicate":
        return 5e-3 * (1 + 0.04 * (bucket - 4.5) ** 2 + 0.01 * depth) * (0.93 if p["overlap"] else 1)
    level = 3.8e-3 if p["strategy"] == "hybrid" else 4.6e-3
    return level * (1 + 0.035 * (bucket - 8) ** 2 + 0.3 / (1 + depth)) * (0.88 if p["overlap"] else 1)


def _cache_step(p):
    """A step where the data fits the cache, among knobs that do nothing."""
    fits = p["cache_gb"] >= {"raw": 96, "lz4": 48, "zstd": 32}[p["codec"]]
    decode = {"raw": 0.0, "lz4": 0.5, "zstd": 1.6}[p["codec"]] / p["readers"]
    read = 0.0 if fits else 0.5 + 2 / min(p["readers"], 4)
    return 1e-3 * (1 + decode + read + 0.02 * p["readers"]) * (1.25 if p["cache_gb"] > 96 else 1)


# fmt: off
PRACTICE_SHAPES = {
    "thread_ridge": landscape(
        _thread_ridge, 20, 0.03, processes=(2, range(1, 17)), threads=(4, range(1, 25)), bind=(False, FLAG)),
    "pipeline": landscape(
        _pipeline, 120, 0.02, tensor=(8, powers(1, 8)), stages=(4, powers(1, 8)), micro=(1, powers(1, 16)),
        recompute=(True, FLAG)),
    "kernel_tiles": landscape(
        _kernel_tiles, 40, 0.02, tile_rows=(32, range(32, 257, 32)), tile_columns=(64, range(32, 257, 32)),
        buffers=(2, range(1, 6)), warps=(4, powers(1, 16))),
    "two_basins": landscape(
        _two_basins, 60, 0.04, strategy=("replicate", ["replicate", "shard", "hybrid"]),
        bucket_mb=(16, powers(4, 1024)), prefetch_layers=(0, range(5)), overlap=(False, FLAG)),
    "cache_step": landscape(
        _cache_step, 30, 0.04, cache_gb=(16, range(0, 129, 16)), codec=("raw", ["raw", "lz4", "zstd"]),
        readers=(2, range(1, 13)), log_every=(10, [1, 10, 100]), shuffle_seed=(0, range(4))),
}
# fmt: on
