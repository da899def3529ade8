"""Tells the host whether a change was made, so that no trial counts for a change that it did not have."""

from __future__ import annotations

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.protocol import APPLIED, REFUSED


def answer(target: str, refusal: str | None) -> None:
    """`refusal` is the reason, as a clause. All ranks run the same code, so rank 0 answers for them."""
    if loop.rank == 0:
        channel.send_once("answer", target=target, outcome=REFUSED if refusal else APPLIED, reason=refusal)
