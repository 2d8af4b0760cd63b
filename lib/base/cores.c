#include "base/cores.h"

#include "base/cgroup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/sizes.h"

#include <sched.h>
#include <stdint.h>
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
        struct path siblings =
            path_of("%s/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", root, cpu);
        size_t first = file_number(siblings.text, "", cpu);
        CPU_SET(first < CPU_SETSIZE ? first : cpu, &cores);
    }
    return (size_t)CPU_COUNT(&cores);
}

static size_t group_quota(const char *folder)
{
    size_t quota = file_number(path_of("%s/cpu.max", folder).text, "", 0);
    size_t period = file_number(path_of("%s/cpu.max", folder).text, " ", 0);
    if (!quota) {
        quota = file_number(path_of("%s/cpu.cfs_quota_us", folder).text, "", 0);
        period = file_number(path_of("%s/cpu.cfs_period_us", folder).text, "", 0);
    }
    return quota && period ? divide_up(quota, period) : SIZE_MAX;
}

size_t cores_available(const char *root)
{
    return size_max(1, size_min(physical_cores(root), cgroup_limit(root, "cpu", group_quota)));
}
