#!/bin/bash
# Broadcasting, casts, the dense ops and the array ops on PoCL, through the scheduler and the probe.
"$TOP_BUILDDIR/tests/graph/values-test" Portable || exit
exec "$TOP_BUILDDIR/tests/graph/arrays-test" Portable
