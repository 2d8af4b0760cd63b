/* The limits that control groups, of either version, put on the process. */
#pragma once

#include <stddef.h>

/* The least that `limit_of` gives for the folder of any of the process's groups; SIZE_MAX is none.
 * `controller` is "cpu" or "memory", and `root` is put before /proc and /sys. */
size_t cgroup_limit(const char *root, const char *controller,
                    size_t (*limit_of)(const char *folder));
