#include "base/forks.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* PF_FORKNOEXEC, among the flags that /proc/PID/stat has seven fields after the name. */
#define FORKED_FLAG 0x40
#define FLAGS_FIELD 7

static unsigned generation = 1;

static void count_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned fork_generation(void)
{
    return generation;
}

/* Only the first thread's flags tell, since the kernel counts every other as forked. */
static bool is_forked(void)
{
    char line[512];
    FILE *file = fopen("/proc/self/stat", "re");
    const char *at = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    for (int field = 0; at && field < FLAGS_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at && (strtoul(at, NULL, 10) & FORKED_FLAG);
}

static bool parent_maps(uintptr_t address)
{
    char line[PATH_MAX + 128];
    snprintf(line, sizeof line, "/proc/%ld/maps", (long)getppid());
    FILE *file = fopen(line, "re");
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file))
        found = strtoull(line, NULL, 16) == address && strstr(line, ".so");
    if (file)
        fclose(file);
    return found;
}

bool fork_shares_library(const char *path)
{
    void *handle = is_forked() ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        return false;
    const struct link_map *map = NULL;
    bool shared = dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && parent_maps(map->l_addr);
    dlclose(handle);
    return shared;
}

clinfer_status fork_fail(const char *device, clinfer_error *error)
{
    error_set(error, CLINFER_ERROR_DEVICE, device,
              "this process was forked after OpenCL was started, and no driver survives a fork");
    error_hint(error, "fork before the first use of OpenCL, or start the child with exec (in "
                      "Python, with multiprocessing's spawn)");
    return CLINFER_ERROR_DEVICE;
}
