/* Files that are read in place, through a mapping. Another program may write to such a file, which
 * changes the mapping, or cut it short, which makes reading the mapping raise SIGBUS. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Takes the descriptor over, unless it returns false: out of memory. */
bool watch_add(const char *path, int descriptor, const struct stat *opened, const void *data);
/* Before `data` is unmapped. Other memory is ignored. */
void watch_remove(const void *data);
bool watch_covers(const void *data);

/* Fails if `data` lies in a watched file that has changed, and from then on always. Call it before
 * reading, to avoid SIGBUS, and after, to know that all that was read is of one version. */
clinfer_status watch_check(const void *data, clinfer_error *error);
clinfer_status watch_check_all(clinfer_error *error);
/* The same for a file that is open. */
clinfer_status watch_compare(const char *path, int descriptor, const struct stat *opened,
                             clinfer_error *error);

/* Installs the handler of SIGBUS with which a file that was cut short reads as zeros. */
void watch_guard(void);
bool watch_is_guarded(void);
