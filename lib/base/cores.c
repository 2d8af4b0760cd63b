#include "base/cores.h"

#include "base/cgroup.h"
#include "base/sizes.h"

#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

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
        cgroup_read_numbers(folder, "thread_siblings_list", siblings);
        CPU_SET(siblings[0] >= 0 && siblings[0] < CPU_SETSIZE ? (size_t)siblings[0] : cpu, &cores);
    }
    return (size_t)CPU_COUNT(&cores);
}

static size_t group_quota(const char *folder)
{
    long limit[2];
    cgroup_read_numbers(folder, "cpu.max", limit);
    if (limit[0] <= 0) {
        long period[2];
        cgroup_read_numbers(folder, "cpu.cfs_quota_us", limit);
        cgroup_read_numbers(folder, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    return limit[0] > 0 && limit[1] > 0 ? divide_up((size_t)limit[0], (size_t)limit[1]) : SIZE_MAX;
}

size_t cores_available(const char *root)
{
    return size_max(1, size_min(physical_cores(root), cgroup_limit(root, "cpu", group_quota)));
}
