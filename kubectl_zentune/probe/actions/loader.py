"""Other arguments for the DataLoader that the baseline trained on."""

from __future__ import annotations

from typing import Any

from kubectl_zentune.probe.actions.arguments import ArgumentChange
from kubectl_zentune.probe.adapters.pytorch.data import place_of_loader
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.orders import order

# PyTorch raises if a loader with no workers is given any of these.
_FOR_WORKERS = ("prefetch_factor", "persistent_workers", "timeout", "multiprocessing_context")


class LoaderChange(ArgumentChange):
    def place_of_call(self, arguments: dict[str, Any]) -> tuple[str, int]:
        return place_of_loader(arguments["dataset"])

    def reconcile(self, arguments: dict[str, Any], defaults: dict[str, Any]) -> dict[str, str]:
        if arguments["batch_sampler"] is not None:  # as when accelerate makes the user's loader again
            arguments.update({name: defaults[name] for name in ("batch_size", "shuffle", "drop_last")})
        if arguments["num_workers"]:
            return {}
        arguments.update({name: defaults[name] for name in _FOR_WORKERS if name in defaults})
        if "num_workers" in self.wanted:
            return {}  # the trial is that of no workers, whatever else it says of them
        return {name: "the DataLoader has no workers" for name in _FOR_WORKERS if self.wanted.get(name)}

    def surveyed(self) -> None:
        if loop.source is None:
            return
        if not self.refusals and getattr(loop.source, "place", None) != self.place:
            self.refuse_all("training draws from another DataLoader than the baseline did")
        self.answer()


_change = LoaderChange("DataLoader", order("loader"))
loop.on_survey.add(_change.surveyed, first=True)  # so that the settings come with the answers


def change_loaders(module: Any) -> None:
    _change.attach(module.DataLoader, "__init__")


def change_stateful_loaders(module: Any) -> None:
    _change.attach(module.StatefulDataLoader, "__init__")
