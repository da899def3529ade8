"""Points a trial's pods at each other, and never at the source's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.container import BY_OPERATOR, mounted_text
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import option_name
from kubectl_zentune.commands.source_text import Text, Uneditable, excerpt, is_known
from kubectl_zentune.knobs.variables import receiving_invocations, set_variable, value_seen
from kubectl_zentune.model.jobs.manifests import copied
from kubectl_zentune.model.jobs.pods import Manifest

_ADDRESSES = re.compile(
    r"(pet-)?(master-(addr|address|ip|host)|main-process-ip|rdzv-endpoint|dist-url|init-method)"
)
_HOST = re.compile(r"(?:tcp://)?([\w.-]+)(?::[^/]*)?")
_HOST_START = r"(?:(?<=//)|(?<=:-)|(?<![\w./-]))"
_VARIABLE = r"\$\w+|\$\{\w+\}|\$\(\w+\)"
_HOLDS_A_SERVICE = re.compile(r"SUBDOMAIN|SERVICE|SVC")
_LOCAL = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|auto|env")


@dataclass(frozen=True)
class Hosts:
    """The host names of a job's pods, `<job>-<pod set>-<index>`, and what they become."""

    source: str
    trial: str
    pod_sets: Sequence[str]  # in lower case
    first: str  # the trial's pod of rank 0
    source_namespace: str | None = None
    namespace: str | None = None
    singles: Sequence[str] = ()  # the hosts `<job>-<this>`
    subdomains: Sequence[str] = ()  # the source's. The trial's is its name

    def renamed(self, text: str) -> str:
        """Images, paths and other names that only hold the job's name stay as they are."""
        source, trial = re.escape(self.source), re.escape(self.trial)
        pod = rf"-(?:{_any_of(self.pod_sets)})-(?:\d+(?:-\d+)?(?!\w)|(?=[$%{{\"']))"
        single = rf"-(?:{_any_of(self.singles)})(?![\w/-])"
        subdomain = rf"(?P<subdomain>\.(?:{_any_of([self.source, *self.subdomains])})(?![\w-]))"
        old_namespace = re.escape(self.source_namespace or "default")
        namespace = rf"(?P<namespace>\.(?:[a-z0-9-]+(?=\.svc\b)|{old_namespace}(?![\w-])))?"
        patterns = [rf"(?P<job>{source})(?P<pod>{pod}|{single})(?!-[a-z]){subdomain}?{namespace}"]
        if self.subdomains:
            # Its subdomain shows a host, even where a variable holds the job's name or the index.
            index = rf"(?:[\w${{}}()-]{{0,80}}?-(?:\d+|{_VARIABLE}))"
            patterns.append(
                rf"(?:(?P<kept>{trial}|{_VARIABLE})|(?P<job>{source})(?=-))(?P<pod>{index}){subdomain}{namespace}"
            )
            service = rf"(?P<job>{_any_of(self.subdomains)})(?=:\d{{3,5}}\b|\.[a-z0-9-]+\.svc\b)"
            patterns.append(service + namespace)
        for pattern in patterns:
            text = re.sub(_HOST_START + pattern, self._new_host, text)
        return text

    def _new_host(self, found: re.Match[str]) -> str:
        parts = found.groupdict("")
        subdomain = f".{self.trial}" if parts.get("subdomain") else ""
        namespace = f".{self.namespace}" if parts["namespace"] and self.namespace else parts["namespace"]
        return (parts.get("kept") or self.trial) + parts.get("pod", "") + subdomain + namespace

    def is_foreign(self, host: str) -> bool:
        return not _LOCAL.fullmatch(host) and not host.startswith(f"{self.trial}-")


def _any_of(words: Sequence[str]) -> str:
    return "|".join(map(re.escape, words)) or "(?!)"


def with_hosts_renamed(container: Manifest, hosts: Hosts) -> Manifest:
    edited: Manifest = copied(container)
    probes = [edited.get(key) for key in ("startupProbe", "readinessProbe", "livenessProbe")]
    for holder in [edited, *(probe.get("exec") or {} for probe in probes if isinstance(probe, dict))]:
        for key in holder.keys() & {"command", "args"}:
            holder[key] = holder[key] and [hosts.renamed(w) if isinstance(w, str) else w for w in holder[key]]
    for entry in edited.get("env") or []:
        if entry.get("value") in hosts.subdomains and _HOLDS_A_SERVICE.search(str(entry.get("name"))):
            entry["value"] = hosts.trial
        elif isinstance(entry.get("value"), str):
            entry["value"] = hosts.renamed(entry["value"])
    return edited


def with_own_rendezvous(editor: Editor, hosts: Hosts) -> Editor:
    """Replaces any other address of rank 0, such as a Service's. On etcd, the id keeps jobs apart.

    Raises Uneditable where such an address cannot be changed.
    """
    scope = editor.trace.scope
    master = scope.variables.get("MASTER_ADDR")
    comes_from_outside = "valueFrom" in master.where if master else scope.has_hidden_variables
    if comes_from_outside and not _is_downward(editor) and (master or "MASTER_ADDR" in editor.command_text):
        editor = editor.with_env_entry("MASTER_ADDR", hosts.first)

    for name, value in editor.inputs.inherited.items():
        if hosts.renamed(value) != value and scope.variables[name].value == value:
            editor = editor.with_env_entry(name, hosts.renamed(value))

    def next_edit(editor: Editor, invocation: Invocation) -> Editor | None:
        return _with_own_id(editor, invocation, hosts) or _with_own_address(editor, invocation, hosts)

    edited = editor.edit_until_stable(receiving_invocations, next_edit)
    for path, text in edited.inputs.files.items():
        renamed = hosts.renamed(text)
        if renamed != text:
            edited = edited.spliced(mounted_text(edited.inputs, path).replace(0, len(text), renamed))
    return edited


def _with_own_id(editor: Editor, invocation: Invocation, hosts: Hosts) -> Editor | None:
    for flag in arguments.flags_named(invocation.launcher_arguments, "rdzv-id"):
        try:
            if flag.value != hosts.trial:
                return editor.spliced(flag.set_to(hosts.trial))
        except Uneditable:
            if _is_on_etcd(invocation):
                raise
    if _is_on_etcd(invocation) and value_seen(invocation, "PET_RDZV_ID") != hosts.trial:
        edited = set_variable(editor, "PET_RDZV_ID", hosts.trial, outdo_unread=False)
        return edited if edited.container != editor.container else None
    return None


def _with_own_address(editor: Editor, invocation: Invocation, hosts: Hosts) -> Editor | None:
    for name, text in _addresses(invocation):
        found = _HOST.fullmatch(text.value)
        is_etcds = _is_on_etcd(invocation) and "rdzv" in name.lower()
        if not found or not hosts.is_foreign(found[1]) or is_etcds:
            continue
        variable = invocation.scope.variables.get(name)
        if variable and not variable.in_script and is_known(text.value):
            return editor.with_env_entry(name, text.value.replace(found[1], hosts.first, 1))
        return editor.spliced(text.replace(*found.span(1), hosts.first))
    return None


def _is_downward(editor: Editor) -> bool:
    entries = [each for each in editor.container.get("env") or [] if each.get("name") == "MASTER_ADDR"]
    return any("fieldRef" in (each.get("valueFrom") or {}) for each in entries)


def _is_on_etcd(invocation: Invocation) -> bool:
    backends = [flag.value for flag in arguments.flags_named(invocation.launcher_arguments, "rdzv-backend")]
    variable = invocation.scope.variables.get("PET_RDZV_BACKEND")
    return "etcd" in ((backends[-1] if backends else variable and variable.value) or "")


def _addresses(invocation: Invocation) -> Iterator[tuple[str, Text]]:
    for name, variable in invocation.scope.variables.items():
        if _ADDRESSES.fullmatch(option_name(name.lower())) and variable.where != BY_OPERATOR:
            yield name, variable.text
    for flag in arguments.flags_in([*invocation.launcher_arguments, *invocation.arguments]):
        if flag.holder and _ADDRESSES.fullmatch(option_name(flag.name)):
            yield flag.name, excerpt(flag.holder.text, flag.offset)
