#include "base/cores.h"

#include "base/sizes.h"

#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first two numbers in a file; -1 for each that is not there. */
static void read_numbers(const char *folder, const char *name, long numbers[2])
{
    numbers[0] = numbers[1] = -1;
    char path[PATH_MAX], line[64];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char *next = fgets(line, sizeof line, file);
    for (size_t i = 0; i < 2 && next && *next >= '0' && *next <= '9'; i++) {
        numbers[i] = strtol(next, &next, 10);
        next += *next == ' ';
    }
    fclose(file);
}

static size_t physical_cores(const char *root)
{
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        long online = sysconf(_SC_NPROCESSORS_ONLN);
        return online > 0 ? (size_t)online : 1;
    }
    CPU_ZERO(&cores);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        /* A core is known by the first of its hardware threads. */
        char folder[PATH_MAX];
        long siblings[2];
        snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%zu/topology", root, cpu);
        read_numbers(folder, "thread_siblings_list", siblings);
        CPU_SET(siblings[0] >= 0 && siblings[0] < CPU_SETSIZE ? (size_t)siblings[0] : cpu, &cores);
    }
    return (size_t)CPU_COUNT(&cores);
}

static size_t group_quota(const char *folder)
{
    long limit[2];
    read_numbers(folder, "cpu.max", limit);
    if (limit[0] <= 0) {
        long period[2];
        read_numbers(folder, "cpu.cfs_quota_us", limit);
        read_numbers(folder, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    return limit[0] > 0 && limit[1] > 0 ? divide_up((size_t)limit[0], (size_t)limit[1]) : SIZE_MAX;
}

/* A group is held to its ancestors' quotas too. In a container only the top one is visible. */
static size_t inherited_quota(const char *root, const char *mount, const char *group)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s/", root, mount, group) >= (int)sizeof folder)
        return SIZE_MAX;
    size_t quota = SIZE_MAX;
    char *below_mount = folder + strlen(root) + strlen(mount);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = size_min(quota, group_quota(folder));
    }
    return quota;
}

static size_t cgroup_quota(const char *root)
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return SIZE_MAX;
    size_t quota = SIZE_MAX;
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", 3) == 0)
            quota = size_min(quota, inherited_quota(root, "/sys/fs/cgroup", group));
        else if (group && (strstr(line, ":cpu,") || strstr(line, ":cpu:") || strstr(line, ",cpu:")))
            quota = size_min(quota, inherited_quota(root, "/sys/fs/cgroup/cpu", group));
    }
    fclose(file);
    return quota;
}

size_t cores_available(const char *root)
{
    return size_max(1, size_min(physical_cores(root), cgroup_quota(root)));
}
