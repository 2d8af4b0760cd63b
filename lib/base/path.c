#include "base/path.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct path path_of(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= (int)sizeof path.text)
        *path.text = '\0';
    return path;
}

struct path path_folder(const char *path)
{
    return path_of("%.*s", (int)(text_file_name(path) - path), path);
}

struct path path_resolved(const char *path)
{
    struct path real;
    if (realpath(path, real.text))
        return real;
    if (!realpath(path_of("%s.", path_folder(path).text).text, real.text))
        return path_of("%s", path);
    return path_of("%s/%s", real.text, text_file_name(path));
}

bool path_make_parents(const char *path, mode_t mode)
{
    errno = ENAMETOOLONG;
    struct path folder = path_of("%s", path);
    if (!*folder.text)
        return false;
    for (char *slash = folder.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder.text, mode) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}
