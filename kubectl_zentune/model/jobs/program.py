"""What a job's manifest shows of its training program."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ProgramView:
    """What a job's training program is given. A value that is known only at run time is None."""

    name: str | None  # the script, module or executable; None when the image or inline code hides it
    flags: Mapping[str, str | None] = field(default_factory=dict)  # without dashes; a bare flag is ""
    args: Mapping[str, str | None] = field(default_factory=dict)  # key=value arguments, without + or ++
    env: Mapping[str, str | None] = field(default_factory=dict)
    launcher_flags: Mapping[str, str | None] = field(default_factory=dict)  # as of `accelerate launch`
    nproc: int | None = None  # processes on each node
    text: str = ""  # the whole command, for recognising a framework
    stdout: str | None = None  # the file that takes it in every pod, in place of the log
    stderr: str | None = None
    # Its config files by path, and their values by dotted key, as written: an argument may override one.
    files: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    unread_files: tuple[str, ...] = ()  # in the image, on a volume or in a Secret, or they do not parse
