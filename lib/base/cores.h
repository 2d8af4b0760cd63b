/* How many threads are worth running. */
#pragma once

#include <stddef.h>

/* The physical cores in this thread's affinity mask, or the control group's CPU quota if that is
 * less. At least 1. `root` is put before /sys and /proc: "" but in tests. */
size_t cores_available(const char *root);
