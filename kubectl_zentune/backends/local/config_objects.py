"""The ConfigMaps and Secrets that lie in the job's file."""

import base64
from collections.abc import Sequence

from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.pods import Manifest


class Sources:
    def __init__(self, documents: Sequence[Manifest]) -> None:
        self.missing_secrets: set[str] = set()
        self._documents = {
            (document.get("kind"), (document.get("metadata") or {}).get("name")): document
            for document in documents
            if isinstance(document, dict) and document.get("kind") in ("ConfigMap", "Secret")
        }

    def secret(self, name: str) -> Manifest | None:
        return self._documents.get(("Secret", name))

    def data(self, kind: str, reference: Manifest) -> dict[str, bytes]:
        """A Secret is seldom kept in the file, so a missing one is only noted."""
        name = str(reference.get("name") or reference.get("secretName"))
        document = self._documents.get((kind, name))
        if document is None:
            if kind == "ConfigMap" and not reference.get("optional"):
                raise InputError(
                    f"The job uses the ConfigMap '{name}', which is not in its file.",
                    "The local backend reads no cluster. Add the ConfigMap to the file as another document.",
                )
            if not reference.get("optional"):
                self.missing_secrets.add(name)
            return {}
        encoded, plain = ("data", "stringData") if kind == "Secret" else ("binaryData", "data")
        try:
            binary = document.get(encoded) or {}
            data = {key: base64.b64decode(value or "") for key, value in binary.items()}
            return data | {key: (value or "").encode() for key, value in (document.get(plain) or {}).items()}
        except (ValueError, TypeError, AttributeError):
            raise InputError(
                f"The {kind} '{name}' has a value that Kubernetes would refuse.",
                f"Values are text, so quote numbers. Those under '{encoded}' are base64.",
            ) from None

    def value(self, kind: str, reference: Manifest, key: str) -> bytes | None:
        data = self.data(kind, reference)
        if data and key not in data and not reference.get("optional"):
            name = reference.get("name") or reference.get("secretName")
            raise InputError(f"The {kind} '{name}' has no key '{key}'.", did_you_mean(key, data))
        return data.get(key)
