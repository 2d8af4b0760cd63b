#include "io/hub/digest.h"

#include "cli/support/progress.h"

#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <nettle/version.h>
#include <stdio.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 1 << 16,
};

bool digest_of(int descriptor, enum digest_kind kind, const char *label, struct digest *digest)
{
    const struct nettle_hash *hash = kind == DIGEST_SHA256 ? &nettle_sha256 : &nettle_sha1;
    union {
        struct sha256_ctx sha256;
        struct sha1_ctx sha1;
    } context;
    hash->init(&context);
    uint8_t block[BLOCK_BYTES];
    off_t size = lseek(descriptor, 0, SEEK_END), done = 0;
    if (kind == DIGEST_GIT_BLOB) {
        int length = snprintf((char *)block, sizeof block, "blob %lld", (long long)size);
        hash->update(&context, (size_t)length + 1, block);
    }
    for (ssize_t got; (got = pread(descriptor, block, sizeof block, done)) != 0; done += got) {
        if (got < 0)
            return false;
        hash->update(&context, (size_t)got, block);
        progress_show(label, (double)done / (double)size, "checking");
    }
    progress_clear();
#if NETTLE_VERSION_MAJOR >= 4
    hash->digest(&context, block);
#else
    hash->digest(&context, hash->digest_size, block);
#endif
    *digest = (struct digest){""};
    base16_encode_update(digest->text, hash->digest_size, block);
    return true;
}
