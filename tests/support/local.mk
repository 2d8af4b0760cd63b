EXTRA_DIST += tests/support/unit.h
