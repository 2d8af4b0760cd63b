#include "doctor/tree.h"

#include "base/file.h"
#include "base/sizes.h"
#include "base/text.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool tree_has(const char *root, const char *path)
{
    return access(path_of("%s%s", root, path).text, F_OK) == 0;
}

char *tree_read(const char *root, const char *path)
{
    struct path whole = path_of("%s%s", root, path);
    struct bytes content = {0};
    struct stat info;
    if (stat(whole.text, &info) != 0 || !S_ISREG(info.st_mode) ||
        file_read(whole.text, 64 * MIB, &content, NULL) != CLINFER_OK)
        bytes_free(&content);
    return content.data;
}

struct path tree_resolve(const char *root, const char *path)
{
    struct path resolved;
    if (!*path || !realpath(path_of("%s%s", root, path).text, resolved.text))
        resolved.text[0] = '\0';
    return path_of("%s", resolved.text + (text_starts(resolved.text, root) ? strlen(root) : 0));
}

bool tree_each(const char *root, const char *pattern,
               bool (*visit)(const char *root, const char *path, void *user), void *user)
{
    glob_t found;
    bool done = false;
    if (glob(path_of("%s%s", root, pattern).text, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !done; i++)
            done = visit(root, found.gl_pathv[i] + strlen(root), user);
    globfree(&found);
    return done;
}

static bool keep_path(const char *root, const char *path, void *kept)
{
    STORE(((struct path *)kept)->text, path);
    return tree_has(root, path);
}

struct path tree_find(const char *root, const char *pattern)
{
    struct path path;
    if (!tree_each(root, pattern, keep_path, &path))
        path.text[0] = '\0';
    return path;
}
