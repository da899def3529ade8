"""torchtitan, in the versions whose flags override its config. From 0.4 on, its settings are all in code."""

from kubectl_zentune.frameworks.base import Framework, as_flag, runs
from kubectl_zentune.frameworks.settings.ladder import TURN_OFF, TURN_ON, Ladder, can_compile
from kubectl_zentune.frameworks.settings.layout import Degree, GlobalBatch
from kubectl_zentune.frameworks.settings.loader import Loader
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.model.jobs.program import ProgramView


def _as_tyro_option(key: str, text: str) -> Place:
    """A Boolean has no value: `--compile.enable` or `--compile.no-enable`."""
    section, dot, name = key.rpartition(".")
    if text.lower() not in TURN_ON:
        return as_flag(key, text)
    return Place.switch(key if text.lower() == "true" else f"{section}{dot}no-{name}", "true")


def _has_experts(traits: JobTraits) -> bool:
    return (traits.number("parallelism.expert_parallel_degree") or 1) > 1


def _has_pipeline(traits: JobTraits) -> bool:
    """Its schedules have rules of their own for the local batch."""
    return (traits.number("parallelism.pipeline_parallel_degree") or 1) > 1


def _tensor_degree_is_fixed(traits: JobTraits) -> bool:
    """The degrees must multiply to the number of GPUs, so one of them has to be left to torchtitan."""
    shards = traits.value("parallelism.data_parallel_shard_degree")
    is_left = shards == "-1" or (shards is None and bool(traits.view.files))
    return not is_left or _has_experts(traits)


def _least_tensor_degree(traits: JobTraits) -> int:
    return 2 if traits.is_on(r".*enable_async_tensor_parallel") else 1


def _has_toml(traits: JobTraits) -> bool:
    """A config function chooses its checkpointing by a subcommand, and has no `mode`."""
    return _names_toml(traits.view)


def _names_toml(view: ProgramView) -> bool:
    return any(path.endswith(".toml") for path in (*view.files, *view.unread_files))


def _takes_flags(view: ProgramView) -> bool:
    """`run_train.sh` takes the config from a variable, and passes its arguments on."""
    if runs(r"\btorchtitan[./]train\b")(view):
        return _names_toml(view) or any("." in name for name in view.flags)
    return runs(r"\brun_train\.sh\b")(view) and (view.env.get("CONFIG_FILE") or "").endswith(".toml")


_DEGREES = (
    Degree("parallelism.tensor_parallel_degree", least=_least_tensor_degree, fixed=_tensor_degree_is_fixed),
    Degree("parallelism.context_parallel_degree", fixed=lambda _traits: True),
)

TORCHTITAN = Framework(
    "torchtitan",
    _takes_flags,
    _as_tyro_option,
    (
        GlobalBatch(
            "training.local_batch_size",
            "training.global_batch_size",
            _DEGREES,
            fixed=_has_pipeline,
            loss_depends=_has_experts,
        ),
        Ladder(
            "checkpointing",
            "activation_checkpoint.mode",
            ("full", "selective", "none"),
            "selective",
            _has_toml,
        ),
        Ladder("offload", "training.enable_cpu_offload", TURN_OFF),
        Ladder(
            "sharding",
            "parallelism.fsdp_reshard_after_forward",
            ("always", "default", "never"),
            "default",
            lambda traits: traits.world_size > 1,
        ),
        Ladder("compile", "compile.enable", TURN_ON, "false", when=can_compile),
        Loader(),
    ),
)
