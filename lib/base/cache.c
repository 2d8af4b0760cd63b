#include "base/cache.h"

#include "base/file.h"
#include "base/path.h"
#include "base/sizes.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_SECTION_BYTES (256 * MIB)
#define MAX_SECTION_ENTRIES 4096
#define MAX_VALUE_BYTES (64 * MIB)

/* A file is named after its key's hash, and holds the value and then a checksum of it. */
typedef XXH64_hash_t checksum;

struct entry {
    char name[64];
    time_t used;
    size_t size;
};

/* Empty if there is no cache. */
static struct path section_path(const char *section, const char *name)
{
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (base && base[0] == '/')
        return path_of("%s/clinfer/%s/%s", base, section, name);
    return home && home[0] ? path_of("%s/.cache/clinfer/%s/%s", home, section, name)
                           : (struct path){""};
}

static struct path entry_path(const char *section, XXH128_hash_t hash)
{
    return section_path(section,
                        path_of("%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64).text);
}

/* Seeded with the key, so that a whole file under the wrong name is refused too. */
static checksum checksum_of(XXH128_hash_t key, const void *value, size_t size)
{
    return XXH3_64bits_withSeed(value, size, key.low64);
}

static bool is_intact(XXH128_hash_t key, const struct bytes *file)
{
    checksum stored;
    if (file->size < sizeof stored)
        return false;
    memcpy(&stored, file->data + file->size - sizeof stored, sizeof stored);
    return stored == checksum_of(key, file->data, file->size - sizeof stored);
}

bool cache_read(const char *section, const void *key, size_t key_size, struct bytes *value)
{
    XXH128_hash_t hash = XXH3_128bits(key, key_size);
    struct path path = entry_path(section, hash);
    struct stat info;
    if (stat(path.text, &info) != 0 || !S_ISREG(info.st_mode))
        return false;
    struct bytes file = {0};
    bool found =
        file_read(path.text, MAX_VALUE_BYTES + sizeof(checksum), &file, NULL) == CLINFER_OK &&
        is_intact(hash, &file);
    if (found) {
        bytes_append(value, file.data, file.size - sizeof(checksum));
        utimensat(AT_FDCWD, path.text, NULL, 0);
    }
    bytes_free(&file);
    return found && !value->failed;
}

static int oldest_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return (a->used > b->used) - (a->used < b->used);
}

/* Files left half written by a killed process count as entries, and so age out. */
static void shrink(const char *folder, size_t max_bytes, size_t max_entries)
{
    DIR *directory = opendir(folder);
    if (!directory)
        return;
    struct entry *entries = NULL;
    size_t count = 0, capacity = 0, total = 0;
    for (const struct dirent *found; (found = readdir(directory));) {
        struct stat info;
        size_t length = strlen(found->d_name);
        if (length >= sizeof entries->name ||
            fstatat(dirfd(directory), found->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(info.st_mode) ||
            !array_reserve(&entries, &capacity, count + 1, sizeof *entries))
            continue;
        entries[count] = (struct entry){.used = info.st_mtime, .size = (size_t)info.st_size};
        memcpy(entries[count].name, found->d_name, length);
        total += entries[count++].size;
    }
    if (count > 0)
        qsort(entries, count, sizeof *entries, oldest_first);
    for (size_t i = 0; i < count && (total > max_bytes || count - i > max_entries); i++) {
        unlinkat(dirfd(directory), entries[i].name, 0);
        total -= entries[i].size;
    }
    free(entries);
    closedir(directory);
}

/* Readers see the old file or the new one, never a part. `sum` may be NULL. */
static bool replace_file(const char *path, const void *value, size_t size, const checksum *sum)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool written =
        file_write(descriptor, value, size) && (!sum || file_write(descriptor, sum, sizeof *sum));
    written = close(descriptor) == 0 && written && rename(draft, path) == 0;
    if (!written)
        unlink(draft);
    return written;
}

bool cache_write(const char *section, const void *key, size_t key_size, const void *value,
                 size_t value_size)
{
    XXH128_hash_t hash = XXH3_128bits(key, key_size);
    struct path path = entry_path(section, hash);
    if (value_size > MAX_VALUE_BYTES || !path_make_parents(path.text, 0700))
        return false;
    shrink(section_path(section, "").text, MAX_SECTION_BYTES - value_size - sizeof(checksum),
           MAX_SECTION_ENTRIES - 1);
    checksum sum = checksum_of(hash, value, value_size);
    return replace_file(path.text, value, value_size, &sum);
}

bool cache_file_path(const char *section, const char *name, char path[static PATH_MAX])
{
    text_store(path, PATH_MAX, section_path(section, name).text);
    errno = ENOENT;
    return *path;
}

bool cache_file_write(const char *section, const char *name, const struct bytes *content)
{
    char path[PATH_MAX];
    return cache_file_path(section, name, path) && path_make_parents(path, 0700) &&
           replace_file(path, content->data, content->size, NULL);
}

void cache_clear(const char *section)
{
    shrink(section_path(section, "").text, 0, 0);
}

void cache_key_add_file(struct bytes *key, const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        info = (struct stat){0};
    bytes_printf(key, "%s %jd %jd.%ld\n", path, (intmax_t)info.st_size,
                 (intmax_t)info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
}
