/* Where the variables put the hub, downloaded models and the user's token. */
#pragma once

#include "base/path.h"

/* These are empty if there is no home folder. */
struct path path_of_own_cache(const char *repository, const char *revision);
struct path path_of_shared_cache(const char *repository);
/* Reads the first word of a small file. False if there is none. */
bool path_read_word(const char *path, char *line, size_t size);

/* False if there is none, or if it is not to be sent. */
bool find_token(char *token, size_t size);
/* HF_ENDPOINT or the hub's address, ending in a slash. */
struct path hub_endpoint(void);
bool hub_is_offline(void);

/* NULL for a variable that is unset or empty. */
const char *variable_text(const char *name);
