/* Checksummed files under $XDG_CACHE_HOME/clinfer. A cache that cannot be used is just empty. */
#pragma once

#include "base/bytes.h"

#include <limits.h>

/* A section is a folder, such as "probe". Past 256 MiB or 4,096 entries it drops the entries
 * that were used longest ago. Keys are any bytes. */

/* Appends the value to `value`, and returns whether there was one. */
bool cache_read(const char *section, const void *key, size_t key_size, struct bytes *value);
bool cache_write(const char *section, const void *key, size_t key_size, const void *value,
                 size_t value_size);
void cache_clear(const char *section);

/* For a section of plain, named files, which are never dropped. These fail with errno set. */
bool cache_file_path(const char *section, const char *name, char path[static PATH_MAX]);
bool cache_file_write(const char *section, const char *name, const struct bytes *content);

/* Appends text that changes when the file does. */
void cache_key_add_file(struct bytes *key, const char *path);
