"""What the program prints reaches the log at once, as it would reach a terminal."""

import os
import stat
import sys


def flush_lines() -> None:
    reconfigure = getattr(sys.stdout, "reconfigure", None)
    if reconfigure and not stat.S_ISREG(os.fstat(1).st_mode):  # nobody is reading a file
        reconfigure(line_buffering=True)
