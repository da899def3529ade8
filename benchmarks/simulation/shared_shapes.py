"""The models in ../shared/search. They are no part of this repository, so a lone clone has none."""

import runpy

from tests.support.paths import SHARED

SOURCE = SHARED / "search" / "landscapes.py"
SHARED_SHAPES = runpy.run_path(str(SOURCE))["LANDSCAPES"] if SOURCE.is_file() else {}
