/* Whole files: mapped, or read up to a limit. Errors name the path. */
#pragma once

#include "base/bytes.h"

struct mapping {
    const unsigned char *data; /* NULL for an empty file */
    size_t size;
};

clinfer_status file_map(const char *path, struct mapping *mapping, clinfer_error *error);
void file_unmap(struct mapping *mapping);
/* Gives back the memory behind part of a mapping; reading it again loads it from the file. */
void file_release_pages(const void *data, size_t size);

/* Appends the file to `out`. Works on pipes and sysfs, which state no true size. */
clinfer_status file_read(const char *path, size_t limit, struct bytes *out, clinfer_error *error);
