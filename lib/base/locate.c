#include "base/locate.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRAM "clinfer-probe"
#define BUILD_TREE_DEPTH 4

/* The file that holds this code: libclinfer, or a program linked with its objects. */
struct origin {
    char folder[PATH_MAX];
    uid_t owner;
};

static bool cut_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static bool find_origin(struct origin *origin)
{
    Dl_info symbol;
    struct link_map *map = NULL;
    bool shared = dladdr1((void *)find_origin, &symbol, (void **)&map, RTLD_DL_LINKMAP) && map &&
                  map->l_name[0];
    struct stat info;
    if (!realpath(shared ? map->l_name : "/proc/self/exe", origin->folder) ||
        stat(origin->folder, &info) != 0)
        return false;
    origin->owner = info.st_uid;
    return cut_last_name(origin->folder);
}

/* Another user's file above an installation in /tmp must never be run. */
static bool try_folder(const struct origin *origin, const char *folder, const char *below,
                       char path[PATH_MAX])
{
    struct stat info;
    return snprintf(path, PATH_MAX, "%s%s/" PROGRAM, folder, below) < PATH_MAX &&
           stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == origin->owner;
}

/* Supposes that the origin's folder was configured as `configured`. */
static bool try_moved(const struct origin *origin, const char *configured, char path[PATH_MAX])
{
    static const char target[] = PKGLIBEXECDIR;
    size_t shared = 0;
    for (size_t i = 0; target[i] && (configured[i] == target[i] || !configured[i]); i++) {
        if (target[i] == '/')
            shared = i;
        if (!configured[i])
            break;
    }
    char prefix[PATH_MAX];
    memcpy(prefix, origin->folder, sizeof prefix);
    for (const char *rest = configured + shared; *rest; rest++)
        if (rest[0] == '/' && rest[1] != '/' && rest[1] != '\0')
            cut_last_name(prefix);
    return try_folder(origin, prefix, target + shared, path);
}

static bool try_build_tree(const struct origin *origin, char path[PATH_MAX])
{
    char folder[PATH_MAX];
    memcpy(folder, origin->folder, sizeof folder);
    for (int depth = 0; depth < BUILD_TREE_DEPTH; depth++) {
        if (try_folder(origin, folder, "", path))
            return true;
        cut_last_name(folder);
    }
    return false;
}

clinfer_status locate_probe_program(char path[PATH_MAX], clinfer_error *error)
{
    const char *named = secure_getenv("CLINFER_PROBE");
    struct origin origin;
    if (named && named[0])
        snprintf(path, PATH_MAX, "%s", named);
    else if (!find_origin(&origin) ||
             !(try_moved(&origin, LIBDIR, path) || try_moved(&origin, BINDIR, path) ||
               try_build_tree(&origin, path)))
        snprintf(path, PATH_MAX, "%s", PKGLIBEXECDIR "/" PROGRAM);
    if (access(path, X_OK) == 0)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_DEVICE, PROGRAM,
              "the probe program %.800s is missing; reinstall clinfer or set CLINFER_PROBE", path);
    return CLINFER_ERROR_DEVICE;
}
