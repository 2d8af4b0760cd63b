/* Looking at files under a root directory. Paths are given and returned without the root. */
#pragma once

#include "base/path.h"

bool tree_has(const char *root, const char *path);
/* The text of a regular file, to be freed; NULL if it cannot be read. */
char *tree_read(const char *root, const char *path);
/* The same with links resolved; empty if there is no such file. */
struct path tree_resolve(const char *root, const char *path);

/* Calls `visit` for each match of a glob pattern, in order, until it returns true. */
bool tree_each(const char *root, const char *pattern,
               bool (*visit)(const char *root, const char *path, void *user), void *user);
/* The first match, or empty. */
struct path tree_find(const char *root, const char *pattern);
