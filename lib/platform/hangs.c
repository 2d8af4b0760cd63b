#include "platform/hangs.h"

#include "base/cache.h"
#include "base/file.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define SECTION "hangs"
#define REMEMBERED_SECONDS 3600

struct hang {
    char boot[40];
    time_t when;
    double time_limit;
    char description[256];
};

static void stamp(struct hang *hang)
{
    memset(hang, 0, sizeof *hang);
    hang->when = time(NULL);
    struct bytes boot = {0};
    if (file_read("/proc/sys/kernel/random/boot_id", 64, &boot, NULL) == CLINFER_OK && boot.data)
        STORE(hang->boot, boot.data);
    bytes_free(&boot);
}

void hangs_remember(const struct bytes *key, double time_limit, const char *description)
{
    struct hang hang;
    stamp(&hang);
    hang.time_limit = time_limit;
    STORE(hang.description, description);
    cache_write(SECTION, key->data, key->size, &hang, sizeof hang);
}

bool hangs_recall(const struct bytes *key, double time_limit, char *description, size_t size)
{
    struct bytes stored = {0};
    struct hang then, now;
    bool found = cache_read(SECTION, key->data, key->size, &stored) && stored.size == sizeof then;
    if (found) {
        memcpy(&then, stored.data, sizeof then);
        then.boot[sizeof then.boot - 1] = then.description[sizeof then.description - 1] = '\0';
        stamp(&now);
        found = strcmp(then.boot, now.boot) == 0 && then.when <= now.when &&
                then.when > now.when - REMEMBERED_SECONDS && then.time_limit >= time_limit;
    }
    if (found)
        snprintf(description, size, "%s (on an earlier run; `clinfer doctor` tries again)",
                 then.description);
    bytes_free(&stored);
    return found;
}

void hangs_forget(void)
{
    cache_clear(SECTION);
}
