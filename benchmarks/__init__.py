"""Measurements on real processes. Each compares within one run, so run them on an otherwise idle machine."""

import sys
from pathlib import Path

# They borrow the tests' project-in-a-folder.
sys.path.append(str(Path(__file__).parent.parent / "tests"))
