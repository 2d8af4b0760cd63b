EXTRA_DIST += tests/support/unit.h
EXTRA_DIST += tests/support/harness.py
