/* A forked child has copies of its parent's state, and none of the threads that served it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Above 0, and higher in a child than in its parent. Far cheaper than getpid. */
unsigned fork_generation(void);

/* Whether this process is a fork, without exec, of one that has the library at `path` loaded, and
 * shares it. Sees forks from before libclinfer was loaded too. */
bool fork_shares_library(const char *path);

/* Says why a child cannot use a device, and returns CLINFER_ERROR_DEVICE. */
clinfer_status fork_fail(const char *device, clinfer_error *error);
