#include "platform/hangs.h"

#include "base/cache.h"
#include "base/file.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <xxhash.h>

#define SECTION "hangs"
#define REMEMBERED_SECONDS 3600
#define DEATH_NAME_SIZE 64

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

/* The kernel holds half of a driver, and a new clinfer may no longer provoke it. The drivers'
 * variables are left out, because programs differ in those that they set for themselves. */
static void name_death(const struct device *device, char name[DEATH_NAME_SIZE])
{
    struct utsname system = {0};
    char key[sizeof *device];
    uname(&system);
    snprintf(key, sizeof key, "%s\n%" PRIx64 "\n%s\n%s\n" PACKAGE_VERSION, device->library,
             device->files_hash, device->driver_version, system.release);
    snprintf(name, DEATH_NAME_SIZE, "%s-%016" PRIx64, driver_id(device->driver),
             XXH3_64bits(key, strlen(key)));
}

bool deaths_remember(const struct device *device, const char *description)
{
    char name[DEATH_NAME_SIZE];
    name_death(device, name);
    return cache_file_write(
        DEATHS_SECTION, name,
        &(struct bytes){.data = (char *)description, .size = strlen(description)});
}

bool deaths_recall(const struct device *device, char *description, size_t size)
{
    char name[DEATH_NAME_SIZE], path[PATH_MAX];
    struct bytes stored = {0};
    name_death(device, name);
    bool found = cache_file_path(DEATHS_SECTION, name, path) &&
                 file_read(path, size - 1, &stored, NULL) == CLINFER_OK && stored.size > 0;
    if (found)
        text_store(description, size, stored.data);
    bytes_free(&stored);
    return found;
}
