#include "base/memory.h"

#include "base/cgroup.h"
#include "base/sizes.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* From a line such as "MemAvailable: 1024 kB". */
static size_t read_bytes(const char *root, const char *path, const char *label, size_t absent)
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s%s", root, path);
    FILE *file = fopen(line, "re");
    if (!file)
        return absent;
    size_t bytes = absent;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) == 0)
            bytes = strtoul(line + strlen(label), NULL, 10) * KIB;
    }
    fclose(file);
    return bytes;
}

static size_t group_limit(const char *folder)
{
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        long limit[2];
        cgroup_read_numbers(folder, names[i], limit);
        least = limit[0] < 0 ? least : size_min(least, (size_t)limit[0]);
    }
    return least;
}

static size_t left_of(size_t limit, const char *root, const char *use)
{
    return limit - size_min(limit, read_bytes(root, "/proc/self/status", use, 0));
}

size_t memory_available(const char *root)
{
    struct rlimit data = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_DATA, &data);
    size_t allowed = size_min(left_of(cgroup_limit(root, "memory", group_limit), root, "RssAnon:"),
                              left_of(data.rlim_cur, root, "VmData:"));
    return size_min(allowed, read_bytes(root, "/proc/meminfo", "MemAvailable:", 0));
}
