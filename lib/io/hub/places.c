#include "io/hub/places.h"

#include "base/text.h"
#include "io/hub/names.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define SPACE " \t\r\n"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

const char *variable_text(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either_variable(const char *name, const char *older_name)
{
    return variable_text(variable_text(name) ? name : older_name);
}

static bool is_true(const char *value)
{
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

static struct path inside(struct path folder, const char *name)
{
    return *folder.text ? path_of("%s/%s", folder.text, name) : folder;
}

static struct path user_home(void)
{
    const char *home = variable_text("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    return path_of("%s", home ? home : user ? user->pw_dir : "");
}

/* The hub's own client expands ~/ and $NAME, which a unit file or a .env file leaves as they are.
 */
static struct path expanded(const char *text)
{
    bool at_home = *text == '~' && (!text[1] || text[1] == '/');
    struct path path = at_home ? user_home() : (struct path){""};
    for (text += at_home; *text;) {
        size_t brace = strncmp(text, "${", 2) == 0;
        size_t length = *text == '$' ? strspn(text + 1 + brace, NAME_LETTERS) : 0;
        const char *value = length && (!brace || text[2 + length] == '}')
                                ? getenv(path_of("%.*s", (int)length, text + 1 + brace).text)
                                : NULL;
        length = value ? 1 + length + 2 * brace : 1 + strcspn(text + 1, "$");
        path = path_of("%s%.*s", path.text, (int)(value ? strlen(value) : length),
                       value ? value : text);
        if (!*path.text && !(value && !*value))
            break;
        text += length;
    }
    return path;
}

static struct path cache_home(void)
{
    const char *cache = variable_text("XDG_CACHE_HOME");
    return cache && *cache == '/' ? path_of("%s", cache) : inside(user_home(), ".cache");
}

static struct path hub_home(void)
{
    const char *home = variable_text("HF_HOME");
    return home ? expanded(home) : inside(cache_home(), "huggingface");
}

struct path path_of_own_cache(const char *repository, const char *revision)
{
    struct path cache = inside(inside(cache_home(), "clinfer/models"), repository);
    return *revision ? inside(cache, path_of("@%s", percent_encoded(revision, "").text).text)
                     : cache;
}

struct path path_of_shared_cache(const char *repository)
{
    const char *cache = either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    int owner = (int)strcspn(repository, "/");
    struct path name = path_of("models--%.*s--%s", owner, repository, repository + owner + 1);
    return inside(cache ? expanded(cache) : inside(hub_home(), "hub"), name.text);
}

static bool copy_word(const char *text, char *word, size_t size)
{
    text += strspn(text, SPACE);
    snprintf(word, size, "%.*s", (int)strcspn(text, SPACE), text);
    return *word;
}

bool path_read_word(const char *path, char *line, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char text[4096];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return copy_word(text, line, size);
}

bool find_token(char *token, size_t size)
{
    const char *given = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    const char *file = variable_text("HF_TOKEN_PATH");
    return !is_true(variable_text("HF_HUB_DISABLE_IMPLICIT_TOKEN")) &&
           ((given && copy_word(given, token, size)) ||
            path_read_word((file ? expanded(file) : inside(hub_home(), "token")).text, token,
                           size));
}

struct path hub_endpoint(void)
{
    const char *given = variable_text("HF_ENDPOINT");
    given = given ? given : "https://huggingface.co";
    return path_of("%s%s", given, text_ends(given, "/") ? "" : "/");
}

bool hub_is_offline(void)
{
    return is_true(either_variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
}
