#include "cli/hub/places.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *variable_text(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static struct path inside(struct path folder, const char *name)
{
    return *folder.text ? path_of("%s/%s", folder.text, name) : folder;
}

static struct path cache_home(void)
{
    const char *cache = variable_text("XDG_CACHE_HOME"), *home = variable_text("HOME");
    if (cache && *cache == '/')
        return path_of("%s", cache);
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    return inside(path_of("%s", home ? home : user ? user->pw_dir : ""), ".cache");
}

static struct path hub_home(void)
{
    const char *home = variable_text("HF_HOME");
    return home ? path_of("%s", home) : inside(cache_home(), "huggingface");
}

struct path path_of_own_cache(const char *repository)
{
    return inside(inside(cache_home(), "clinfer/models"), repository);
}

struct path path_of_shared_cache(const char *repository)
{
    const char *cache = variable_text("HF_HUB_CACHE");
    int owner = (int)strcspn(repository, "/");
    struct path name = path_of("models--%.*s--%s", owner, repository, repository + owner + 1);
    return inside(cache ? path_of("%s", cache) : inside(hub_home(), "hub"), name.text);
}

struct path path_of_saved_token(void)
{
    return inside(hub_home(), "token");
}

bool path_read_word(const char *path, char *line, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = fgets(line, (int)size, file) != NULL;
    fclose(file);
    if (found)
        line[strcspn(line, " \t\r\n")] = '\0';
    return found && *line;
}
