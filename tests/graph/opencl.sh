#!/bin/bash
# Broadcasting, casts and the dense ops on PoCL, through the scheduler and the probe.
exec "$TOP_BUILDDIR/tests/graph/values-test" Portable
