"""`from any_numpy import np`: if this Python has no numpy, the running script starts again under
the system's, for which bootstrap installs it."""

import os
import sys

SYSTEM_PYTHON = "/usr/bin/python3"

try:
    import numpy as np
except ModuleNotFoundError:
    if sys.executable == SYSTEM_PYTHON:
        raise
    os.execv(SYSTEM_PYTHON, [SYSTEM_PYTHON, *sys.argv])

__all__ = ["np"]
