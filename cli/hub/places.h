/* Where the variables put downloaded models and the user's token. */
#pragma once

#include "cli/path.h"

/* These are empty if there is no home folder. */
struct path path_of_own_cache(const char *repository);
struct path path_of_shared_cache(const char *repository);
struct path path_of_saved_token(void);
/* Reads the first word of a small file. False if there is none. */
bool path_read_word(const char *path, char *line, size_t size);

/* NULL for a variable that is unset or empty. */
const char *variable_text(const char *name);
