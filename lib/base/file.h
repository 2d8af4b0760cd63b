/* Reading and writing files and descriptors. */
#pragma once

#include "base/bytes.h"

#include <stdint.h>
#include <sys/stat.h>

/* Fills `error` from errno, naming the path. */
clinfer_status file_fail(const char *path, clinfer_error *error);
/* Appends the file to `out`. Works on pipes and sysfs, which state no true size. */
clinfer_status file_read(const char *path, size_t limit, struct bytes *out, clinfer_error *error);
/* The same for all of a file that is open. */
clinfer_status file_read_back(const char *name, int descriptor, struct bytes *out,
                              clinfer_error *error);
/* The number after the first `label` in a file of /proc or /sys, in decimal or with 0x. */
uint64_t file_number(const char *path, const char *label, uint64_t absent);

static inline bool file_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* These go on after a signal, and fail with errno set. `*size` is short only at the end. */
bool file_fill(int descriptor, void *out, size_t capacity, size_t *size);
bool file_write(int descriptor, const void *data, size_t size);
