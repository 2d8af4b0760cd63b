/* Building and taking apart paths. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct path {
    char text[PATH_MAX];
};

/* A path that is too long comes out empty, so that it names no file. */
struct path path_of(const char *format, ...) PRINTF_LIKE(1);
/* What precedes the file's name: empty, or ending in a slash. */
struct path path_folder(const char *path);
/* One spelling for all the paths of a file, which need not exist yet if its folder does. */
struct path path_resolved(const char *path);
/* Creates the folders that hold `path`. False on an error, which is in errno. */
bool path_make_parents(const char *path, mode_t mode);
