#include "cli/hub/digest.h"

#include "cli/progress.h"
#include "cli/report.h"

#include <errno.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <nettle/version.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    HEX_LENGTH = 2 * SHA256_DIGEST_SIZE,
    BLOCK_BYTES = 1 << 16,
};

bool digest_is_sha256(const char *hash)
{
    return hash && strlen(hash) == HEX_LENGTH &&
           strspn(hash, "0123456789abcdefABCDEF") == HEX_LENGTH;
}

int digest_compare(int descriptor, const char *sha256, const char *label, bool *matches)
{
    struct sha256_ctx context;
    sha256_init(&context);
    uint8_t block[BLOCK_BYTES];
    off_t size = lseek(descriptor, 0, SEEK_END), done = 0;
    for (ssize_t got; (got = pread(descriptor, block, sizeof block, done)) != 0; done += got) {
        if (got < 0)
            return report_failure(EXIT_FAILED, label, "%s", strerror(errno));
        sha256_update(&context, (size_t)got, block);
        progress_show(label, (double)done / (double)size, "checking");
    }
    progress_clear();

    uint8_t digest[SHA256_DIGEST_SIZE];
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(&context, digest);
#else
    sha256_digest(&context, sizeof digest, digest);
#endif
    char text[HEX_LENGTH];
    base16_encode_update(text, sizeof digest, digest);
    *matches = strncasecmp(text, sha256, sizeof text) == 0;
    return EXIT_DONE;
}
