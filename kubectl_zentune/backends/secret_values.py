"""Hides the values of a trial's Secrets in what it reports, while they are at hand: no study stores them."""

import base64
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from kubectl_zentune.model.events import Emit, Ended, Event, Resumed
from kubectl_zentune.model.jobs.manifests import as_text
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.masking import masked, secrets_in
from kubectl_zentune.pods.references import SECRETS
from kubectl_zentune.workloads.base import Workload


def hiding_secrets(
    emit: Emit, trial: Workload, find: Callable[[str], Manifest | None], more: Iterable[str] = ()
) -> Emit:
    """`find` gives a Secret by name. It is called only when there is a log's line to report."""

    def hidden(text: str) -> str:
        names = (each.name for each in trial.needed_objects() if each.resource == SECRETS)
        values = [value for name in names for value in _values_of(find(name) or {})]
        return masked(text, [*values, *secrets_in([*values, trial.manifest]), *more])

    def send(event: Event) -> None:
        if isinstance(event, Ended) and event.failure:
            event = replace(event, failure=replace(event.failure, message=hidden(event.failure.message)))
        elif isinstance(event, Resumed):
            event = replace(event, line=hidden(event.line))
        emit(event)

    return send


def _values_of(secret: Manifest) -> Iterator[str]:
    """Line by line, as a log would show them."""
    texts = list(map(as_text, (secret.get("stringData") or {}).values()))
    for encoded in (secret.get("data") or {}).values():
        with suppress(ValueError):
            texts.append(base64.b64decode(as_text(encoded)).decode())
    return (line.strip() for text in texts for line in text.splitlines())
