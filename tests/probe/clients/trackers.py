"""Logs a run and publishes a model, with the settings in code that beat any variable."""

import sys
from pathlib import Path

import hf_xet
import huggingface_hub
import mlflow
import wandb.apis.public.service_api

URL, weights = sys.argv[1], Path("out/model.safetensors")
weights.parent.mkdir()
weights.write_bytes(bytes(2**20))

mlflow.set_tracking_uri(URL)
mlflow.set_experiment("new")
with mlflow.start_run():
    mlflow.log_params({"lr": 1})
    mlflow.log_metric("loss", 0.5, step=1)
    mlflow.log_artifact(weights)

run = wandb.init(project="p", id="prod", mode="online")
run.log({"loss": 0.5})
run.finish()

api = wandb.apis.public.service_api.ServiceApi(wandb.Settings(base_url=URL))
try:
    api.execute_graphql("mutation DeleteRun { id }")
except PermissionError:
    print("W&B's API is held")

hub = huggingface_hub.HfApi()
assert hub.create_repo("me/model", exist_ok=True).repo_id == "me/model"
hub.upload_file(path_or_fileobj=weights, path_in_repo="model.safetensors", repo_id="me/model")
hub.upload_folder(folder_path="out", repo_id="me/model")
hub.delete_file("old", "me/model")
assert [each.size for each in hub.get_paths_info("me/model", ["old"])] == [4]
try:
    hf_xet.XetSession().new_upload_commit(token_refresh_url=f"{URL}/xet-write-token")
except PermissionError:
    print("Xet is held")
