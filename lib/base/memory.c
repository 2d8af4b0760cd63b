#include "base/memory.h"

#include "base/cgroup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/sizes.h"

#include <stdint.h>
#include <sys/resource.h>

static size_t group_limit(const char *folder)
{
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        least = size_min(least, file_number(path_of("%s/%s", folder, names[i]).text, "", SIZE_MAX));
    return least;
}

static size_t left_of(size_t limit, const char *root, const char *use)
{
    return size_less(limit, file_number(path_of("%s/proc/self/status", root).text, use, 0) * KIB);
}

size_t memory_available(const char *root)
{
    struct rlimit data = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_DATA, &data);
    size_t allowed = size_min(left_of(cgroup_limit(root, "memory", group_limit), root, "RssAnon:"),
                              left_of(data.rlim_cur, root, "VmData:"));
    return size_min(allowed,
                    file_number(path_of("%s/proc/meminfo", root).text, "MemAvailable:", 0) * KIB);
}
