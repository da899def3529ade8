"""Gets variables and a wrapper to the ranks that mpirun starts over ssh, which drops the launcher's own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from kubectl_zentune.commands.container import with_env_entry
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import MPI_HOSTFILE_VARIABLE
from kubectl_zentune.commands.source_text import Uneditable, quote
from kubectl_zentune.knobs.base import CommandKind
from kubectl_zentune.knobs.variables import changed_variables, receiving_invocations
from kubectl_zentune.model.jobs.pods import Manifest, PodSet
from kubectl_zentune.pods.carried_files import carry_file
from kubectl_zentune.workloads.abilities import HasEntryPoint

_FORWARDED = "/zentune-mpi/forwarded"
_FORWARDED_VARIABLE = "OMPI_MCA_mca_base_envar_file_prefix"  # a file of `-x` options, as `--tune` names one
_NAME_SECONDS = 60  # twice the time for which a cluster's DNS remembers that a name was unknown
# getent's status 2 says that the name is unknown. An image without getent does not wait.
_AWAIT_HOSTS = (
    f'waited_=0; for host_ in $(cut -d" " -f1 "${MPI_HOSTFILE_VARIABLE}"); do '
    f'while getent hosts "$host_" >/dev/null; [ $? = 2 ] && [ $((waited_+=1)) -le {_NAME_SECONDS} ]; '
    'do sleep 1; done; done; exec "$@"'
)


class LaunchesRanks(HasEntryPoint):
    def with_remote_entry_point(self, old: Manifest, new: Manifest, wrapper: Sequence[str]) -> Self:
        """Each rank's command sets the variables, where the manifest shows that command."""
        inputs = self.commands(None)[0].editor.inputs
        editor = Editor(new, inputs)
        changed = changed_variables(Editor(old, inputs), editor)
        if not (changed or wrapper):
            return self.with_manifest(self.with_entry_point(new))
        invocations = receiving_invocations(editor)
        lost = [name for name in changed if invocations[0].scope.variables[name].overridable_by]
        words = ["env", *(f"{name}={changed[name]}" for name in lost)]
        words += [word.replace("$$", "$") for word in wrapper]  # the splice quotes them again
        positions = [each.rank_position for each in invocations]
        with suppress(Uneditable):
            if all(positions):
                splices = [splice for each in filter(None, positions) for splice in each.before(words)]
                return self.with_manifest(self.with_entry_point(editor.spliced(splices).container))
        if wrapper:
            new = new | {"command": [*wrapper, *new["command"]]}
        job = self.with_manifest(self.with_entry_point(new))
        return job._forwarding([*changed, *re.findall(r"\b([A-Z_]+)=", " ".join(wrapper))])

    def location_note(self, kind: CommandKind, target: str, program: str | None) -> str:
        if kind.is_argument or target.startswith("OMPI_") or not self._hides_mpirun(program):
            return ""
        return f"; the workers see it only if mpirun gets -x {target}"

    def cautions(self) -> list[str]:
        if not self._hides_mpirun(None):
            return []
        return [
            "The launcher's command shows no mpirun. The probe, and the variables that turn tracking off, "
            "reach the workers only by a setting that was tried with Open MPI 4 alone."
        ]

    def _awaiting_hosts(self) -> Self:
        """For a launcher that is a host too. Its name is known only a moment after it has started.

        The job itself gets past that by a restart, which would end a trial.
        """
        container = self.entry_point().trainer
        if not container.get("command") or MPI_HOSTFILE_VARIABLE not in self.controller_env():
            return self
        command = ["sh", "-c", quote(_AWAIT_HOSTS, "kubernetes"), "sh", *container["command"]]
        return self.with_manifest(self.with_entry_point(container | {"command": command}))

    def _forwarding(self, names: Sequence[str]) -> Self:
        """The job in which an mpirun that we cannot edit passes these variables on."""
        [command] = self.commands(None)
        text = command.editor.inputs.files.get(_FORWARDED, "") + "".join(f"-x {name}\n" for name in names)

        def edit(launcher: PodSet) -> None:
            carry_file(launcher.template, launcher.trainer, _FORWARDED, text)
            launcher.trainer.update(with_env_entry(launcher.trainer, _FORWARDED_VARIABLE, _FORWARDED))

        return self.with_pods(edit, [each for each in self.templates() if each.name == command.pod_set])

    def _hides_mpirun(self, program: str | None) -> bool:
        """horovodrun, MPICH and Intel MPI pass all variables on by themselves."""
        if MPI_HOSTFILE_VARIABLE not in self.controller_env() or len(self._hosting_sets()) == 1:
            return False
        invocations = receiving_invocations(self.commands(program)[0].editor)
        return not all(
            (each.rank_position and not each.caller) or each.launcher == "horovodrun" for each in invocations
        )
