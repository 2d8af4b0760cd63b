/* How much host memory is left. */
#pragma once

#include <stddef.h>

/* The bytes that the process can still fill, by the machine's state, its control groups and its
 * resource limit. `root` is put before /proc and /sys. */
size_t memory_available(const char *root);
