#pragma once

#include "base/error.h"

#include <limits.h>

/* Finds the probe program: $CLINFER_PROBE, or relative to this code in an installation that may
 * have moved, or at the top of a build tree, or where it was configured to be. */
clinfer_status locate_probe_program(char path[PATH_MAX], clinfer_error *error);
