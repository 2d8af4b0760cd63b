/* The hashes that the hub lists for its files. A build without downloads has none: digest_of then
 * gives an empty text. */
#pragma once

#include <stdbool.h>
#include <string.h>

struct digest {
    char text[65]; /* hexadecimal */
};

enum digest_kind {
    DIGEST_SHA256,   /* listed for large files, though a mirror may list none */
    DIGEST_GIT_BLOB, /* listed for the others */
};

/* Takes NULL. */
static inline bool digest_is(const char *hash, enum digest_kind kind)
{
    size_t length = kind == DIGEST_SHA256 ? 64 : 40;
    return hash && strlen(hash) == length && strspn(hash, "0123456789abcdefABCDEF") == length;
}

/* Reads the whole file, under a progress bar called `label`. False on an error, in errno. */
bool digest_of(int descriptor, enum digest_kind kind, const char *label, struct digest *digest);
