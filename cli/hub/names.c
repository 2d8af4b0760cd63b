#include "cli/hub/names.h"

#include "cli/hub/hub.h"
#include "cli/report.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool name_is_plain(const char *name, size_t length)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return length > 0 && *name != '.' && strspn(name, allowed) >= length;
}

bool path_is_confined(const char *path)
{
    for (const char *at = path; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '\\')
            return false;
    }
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static bool copy_part(char *field, size_t size, const char *text, size_t length)
{
    return snprintf(field, size, "%.*s", (int)length, text) < (int)size;
}

static bool split_name(const char *text, const char *file, struct hub_name *name)
{
    size_t owner = strcspn(text, "/");
    if (!text[owner] || !name_is_plain(text, owner))
        return false;
    size_t model = strcspn(text + owner + 1, "/:"), length = owner + 1 + model;
    if (!name_is_plain(text + owner + 1, model) ||
        !copy_part(name->repository, sizeof name->repository, text, length))
        return false;
    const char *rest = text + length;
    if (!file && *rest == ':')
        return name_is_plain(rest + 1, strlen(rest + 1)) &&
               copy_part(name->quant, sizeof name->quant, rest + 1, strlen(rest + 1));
    if (!file && (!rest[0] || !rest[1]))
        return true;
    file = file ? file : rest + 1;
    return path_is_confined(file) && copy_part(name->file, sizeof name->file, file, strlen(file));
}

/* The length of the first of `starts`, which ends in NULL, that `text` begins with; else 0. */
static size_t start_length(const char *text, const char *const *starts)
{
    for (; *starts; starts++) {
        if (strncmp(text, *starts, strlen(*starts)) == 0)
            return strlen(*starts);
    }
    return 0;
}

static size_t site_length(const char *text)
{
    static const char *const sites[] = {"https://huggingface.co/", "https://hf.co/", NULL};
    return start_length(text, sites);
}

bool name_is_on_hub(const char *text)
{
    return strncmp(text, HUB_PREFIX, strlen(HUB_PREFIX)) == 0 || site_length(text);
}

/* OWNER/REPO/blob/main/FILE?download=true, from a browser, becomes OWNER/REPO/FILE. */
static struct path name_in_address(const char *address)
{
    static const char *const views[] = {"/blob/main/", "/resolve/main/", "/tree/main/", NULL};
    struct path page = path_of("%.*s/", (int)strcspn(address, "?#"), address);
    const char *owner_end = strchr(page.text, '/');
    const char *end = owner_end ? strchr(owner_end + 1, '/') : NULL;
    if (!end)
        return page;
    const char *rest = end + start_length(end, views);
    rest += *rest == '/';
    int length = *rest ? (int)strlen(rest) - 1 : 0;
    return path_of("%.*s%s%.*s", (int)(end - page.text), page.text, length ? "/" : "", length,
                   rest);
}

int hub_name_parse(const char *text, const char *file, struct hub_name *name)
{
    size_t site = site_length(text), prefix = name_is_on_hub(text) ? strlen(HUB_PREFIX) : 0;
    if (split_name(site ? name_in_address(text + site).text : text + prefix, file, name))
        return EXIT_DONE;
    report_failure(EXIT_USAGE, text, "not the name of a model on Hugging Face");
    report_hint("write hf:OWNER/REPO, hf:OWNER/REPO:QUANT or hf:OWNER/REPO/FILE");
    return EXIT_USAGE;
}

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

bool path_try_parents(const char *path)
{
    errno = ENAMETOOLONG;
    struct path folder = path_of("%s", path);
    if (!*folder.text)
        return false;
    for (char *slash = folder.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder.text, 0777) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

int path_make_parents(const char *path)
{
    if (path_try_parents(path))
        return EXIT_DONE;
    report_failure(EXIT_FAILED, *path ? path : "the model cache", "%s", strerror(errno));
    report_hint("XDG_CACHE_HOME sets where models are kept");
    return EXIT_FAILED;
}
