/* Building and taking apart paths. Nothing here prints. */
#pragma once

#include "cli/support/terminal.h"

#include <limits.h>

struct path {
    char text[PATH_MAX];
};

/* A path that is too long comes out empty, so that it names no file. */
struct path path_of(const char *format, ...) PRINTF_FORMAT(1);
/* What follows the last slash, or all of it. */
const char *path_file_name(const char *path);
/* What precedes that: empty, or ending in a slash. */
struct path path_folder(const char *path);
/* One spelling for all the paths of a file, which need not exist yet if its folder does. */
struct path path_resolved(const char *path);
/* Creates the folders that hold `path`. False on an error, which is in errno. */
bool path_make_parents(const char *path);

bool text_ends_with(const char *text, const char *suffix);
