#include "base/cgroup.h"

#include "base/sizes.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* A group is held to its ancestors' limits too. In a container only the top one is visible. */
static size_t inherited_limit(const char *root, const char *mount, const char *group,
                              size_t (*limit_of)(const char *folder))
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s%s/", root, *mount ? "/" : "", mount,
                 group) >= (int)sizeof folder)
        return SIZE_MAX;
    size_t limit = SIZE_MAX;
    char *below_mount = folder + strlen(folder) - strlen(group) - 1;
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        limit = size_min(limit, limit_of(folder));
    }
    return limit;
}

/* In a line such as "3:cpu,cpuacct:/user". */
static bool names_controller(const char *line, const char *controller)
{
    for (const char *at = line + 1; (at = strstr(at, controller)); at++) {
        if (strchr(":,", at[-1]) && strspn(at + strlen(controller), ":,"))
            return true;
    }
    return false;
}

size_t cgroup_limit(const char *root, const char *controller,
                    size_t (*limit_of)(const char *folder))
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return SIZE_MAX;
    size_t limit = SIZE_MAX;
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", 3) == 0)
            limit = size_min(limit, inherited_limit(root, "", group, limit_of));
        else if (group && names_controller(line, controller))
            limit = size_min(limit, inherited_limit(root, controller, group, limit_of));
    }
    fclose(file);
    return limit;
}
