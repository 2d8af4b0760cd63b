#!/bin/bash
# Broadcasting and casts on PoCL, through the scheduler and the probe.
exec "$TOP_BUILDDIR/tests/graph/values-test" Portable
