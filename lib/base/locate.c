#include "base/locate.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define BUILD_TREE_DEPTH 4

/* The file that holds this code: a library, or a program linked with its objects. */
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
static bool is_ours(const struct origin *origin, const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == origin->owner;
}

/* Supposes that the origin's folder was configured as `configured`. */
static struct path moved_path(struct origin origin, const char *configured, const char *name)
{
    static const char target[] = PKGLIBEXECDIR;
    size_t shared = 0;
    for (size_t i = 0; target[i] && (configured[i] == target[i] || !configured[i]); i++) {
        if (target[i] == '/')
            shared = i;
        if (!configured[i])
            break;
    }
    for (const char *rest = configured + shared; *rest; rest++)
        if (rest[0] == '/' && rest[1] != '/' && rest[1] != '\0')
            cut_last_name(origin.folder);
    return path_of("%s%s/%s", origin.folder, target + shared, name);
}

struct path locate_program(const char *name)
{
    struct origin origin;
    if (find_origin(&origin)) {
        struct path path = moved_path(origin, LIBDIR, name);
        if (!is_ours(&origin, path.text))
            path = moved_path(origin, BINDIR, name);
        for (int depth = 0; depth < BUILD_TREE_DEPTH && !is_ours(&origin, path.text); depth++) {
            path = path_of("%s/%s", origin.folder, name);
            cut_last_name(origin.folder);
        }
        if (is_ours(&origin, path.text))
            return path;
    }
    return path_of("%s/%s", PKGLIBEXECDIR, name);
}
