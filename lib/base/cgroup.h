/* The limits that control groups, of either version, put on the process. */
#pragma once

#include <stddef.h>

/* The least that `limit_of` gives for the folder of any of the process's groups; SIZE_MAX is none.
 * `controller` is "cpu" or "memory", and `root` is put before /proc and /sys. */
size_t cgroup_limit(const char *root, const char *controller,
                    size_t (*limit_of)(const char *folder));
/* The first two numbers in a file; -1 for each that is not there. */
void cgroup_read_numbers(const char *folder, const char *name, long numbers[2]);
