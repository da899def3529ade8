"""Which parts of the probe are loaded when. `boot` follows these tables, and `bundle` packs by them."""

# Once the program has imported a module, each `module` of the probe beside it is loaded, and each
# `module:function` is called with the program's module.
WATCHED = {
    "argparse": ["adapters.options:watch_argparse"],
    "click.core": ["adapters.options:watch_click"],
    "hydra.core.utils": ["adapters.options:watch_hydra"],
    "torch": [
        "meters.progress",
        "meters.gauges",
        "meters.heartbeat:stand_by",
        "adapters.pytorch.ranks:watch_torch",
        "adapters.pytorch.device:watch_torch",
        "adapters.pytorch.features:watch_torch",
        "adapters.pytorch.tunables:watch_torch",
        "actions.switches:set_switches",
        "actions.gpu_share:limit_memory",
        "adapters.pytorch.lines",
        "actions.comparing.start:begin",
    ],
    "torch.nn.modules.module": ["adapters.pytorch.phases:watch_modules"],
    "torch.nn.parallel.distributed": [
        "adapters.pytorch.tunables:watch_ddp",
        "adapters.pytorch.phases:watch_replicas",
    ],
    "torch._dynamo.convert_frame": ["adapters.pytorch.phases:watch_compiler"],
    "torch.utils.checkpoint": ["adapters.pytorch.phases:watch_recomputing"],
    "torch.fx.traceback": ["adapters.pytorch.phases:watch_tracebacks"],
    "torch.cuda.graphs": ["adapters.pytorch.stream:watch_graphs"],
    "numpy": ["actions.files.libraries:map_privately"],
    "numpy.random": ["actions.comparing.start:seed_numpy"],
    "torch.autograd": ["adapters.pytorch.steps:watch_backward"],
    "torch.optim.optimizer": [
        "adapters.pytorch.steps:watch_optimizers",
        "actions.files.resuming:watch_optimizers",
        "adapters.pytorch.tunables:watch_optimizers",
    ],
    "torch.amp.grad_scaler": ["adapters.pytorch.steps:watch_scaler"],
    "torch.cuda.amp.grad_scaler": ["adapters.pytorch.steps:watch_scaler"],
    "torch._dynamo.eval_frame": ["adapters.pytorch.steps:hide_from_compiler"],
    "torch.utils.data.dataloader": ["adapters.pytorch.data:watch_loaders", "actions.loader:change_loaders"],
    "torch.utils.data._utils.worker": ["adapters.pytorch.data:watch_workers"],
    "torch.distributed.device_mesh": ["adapters.pytorch.ranks:watch_meshes"],
    "torch.serialization": [
        "actions.files.libraries:redirect",
        "actions.files.resuming:watch_loading",
        "adapters.pytorch.saving:watch_torch",
    ],
    "torch.distributed.checkpoint.state_dict_saver": ["adapters.pytorch.saving:watch_sharded"],
    "safetensors": ["actions.files.libraries:redirect"],
    "tokenizers": ["actions.files.libraries:redirect"],
    "pyarrow": ["actions.files.libraries:redirect"],
    "pyarrow.parquet.core": ["actions.files.libraries:redirect"],
    "torch.jit._serialization": ["actions.files.libraries:redirect"],
    "torch.jit._script": ["actions.files.libraries:redirect"],
    "cv2": ["actions.files.libraries:redirect"],
    "h5py._hl.files": ["actions.files.libraries:redirect"],
    "sqlite3.dbapi2": ["actions.files.libraries:redirect"],
    "subprocess": ["actions.files.libraries:redirect_children", "fence.programs:fence_subprocess"],
    "safetensors.torch": ["adapters.pytorch.saving:watch_safetensors"],
    "torchdata.stateful_dataloader.stateful_dataloader": [
        "adapters.pytorch.data:watch_stateful_loaders",
        "actions.loader:change_stateful_loaders",
    ],
    "accelerate.data_loader": ["adapters.pytorch.data:watch_dispatchers"],
    "transformers.training_args": ["adapters.pytorch.tunables:watch_trainer_arguments"],
    "transformers.trainer": ["adapters.transformers:watch_trainer", "actions.bring_forward:steer_trainer"],
    "lightning.pytorch.trainer.trainer": ["adapters.lightning:watch_trainer"],
    "pytorch_lightning.trainer.trainer": ["adapters.lightning:watch_trainer"],
    "lightning.pytorch.cli": ["adapters.options:watch_lightning_cli"],
    "pytorch_lightning.cli": ["adapters.options:watch_lightning_cli"],
    "socket": ["fence.streams:fence_sockets"],
    "ssl": ["fence.streams:fence_tls"],
    "OpenSSL.SSL": ["fence.streams:fence_pyopenssl"],
    "uvloop": ["fence.native:fence_uvloop"],
    "pyarrow._fs": ["fence.native:fence_arrow"],
    "pyarrow._dataset": ["fence.native:fence_arrow_datasets"],
    "hf_xet": ["fence.native:fence_hub_uploads"],
    "hf_transfer": ["fence.native:fence_hub_uploads"],
    "boto3.s3.transfer": ["fence.native:fence_boto3"],
    "awscrt.s3": ["fence.native:fence_crt"],
    "s3torchconnector._s3client._s3client": ["fence.native:fence_s3_connector"],
    "google.cloud.storage_control_v2": ["fence.native:fence_google_folders"],
    "google.cloud.storage.asyncio.async_appendable_object_writer": ["fence.native:fence_google_appends"],
    "tensorstore": ["fence.native:fence_tensorstore"],
    "wandb": ["fence.native:fence_wandb"],
    "wandb.apis.public.service_api": ["fence.native:fence_wandb_api"],
}

# Called with every module that is imported. Only an action adds to it, since that slows the start.
EVERY_MODULE: list[str] = []

# Called as Python starts, in every process of the trial.
AT_START = [
    "fence.programs:start",
    "actions.files.calls:start",
    "actions.files.resuming:hide_checkpoints",
    "meters.heartbeat:start",
    "actions.calls:start",
]

# A trial's bundle has these modules and packages only if its orders have the key. It has all others unless
# its orders set `meters` to false.
ON_ORDER = {
    "fence": "fence",
    "heartbeat": "meters.heartbeat",
    "files": "actions.files",
    "compare": "actions.comparing",
    "loader": "actions.loader",
    "tunables": "adapters.pytorch.tunables",
    "calls": "actions.calls",
    "switches": "actions.switches",
    "gpu_share": "actions.gpu_share",
    "bring_forward": "actions.bring_forward",
}
