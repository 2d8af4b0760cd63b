#include "io/hub/hub.h"

#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <nettle/version.h>
#include <unistd.h>

#define BLOCK_BYTES (1 << 16)

bool digest_of(struct fetch *fetch, const char *file, int descriptor, enum digest_kind kind,
               struct digest *digest)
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
        if (got < 0 ||
            !fetch_progress(fetch, (clinfer_source_progress){file, (uint64_t)done, (uint64_t)size,
                                                             .is_checking = true}))
            return false;
        hash->update(&context, (size_t)got, block);
    }
#if NETTLE_VERSION_MAJOR >= 4
    hash->digest(&context, block);
#else
    hash->digest(&context, hash->digest_size, block);
#endif
    *digest = (struct digest){""};
    base16_encode_update(digest->text, hash->digest_size, block);
    return true;
}
