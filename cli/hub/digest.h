/* Checks a download against the hash that the hub lists for it. */
#pragma once

#include <stdbool.h>

/* The hub lists a SHA-256 for large files only, and a mirror may list none. Takes NULL. */
bool digest_is_sha256(const char *hash);

/* Reads the whole file, under a progress bar called `label`. */
int digest_compare(int descriptor, const char *sha256, const char *label, bool *matches);
