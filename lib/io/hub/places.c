#include "io/hub/hub.h"

#include "base/file.h"
#include "base/sizes.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_WORD_FILE_BYTES (1 << 16)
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
    return value && (strcmp(value, "1") == 0 || ascii_strcasecmp(value, "on") == 0 ||
                     ascii_strcasecmp(value, "yes") == 0 || ascii_strcasecmp(value, "true") == 0);
}

static struct path inside(struct path folder, const char *name)
{
    return *folder.text ? path_of("%s/%s", folder.text, name) : folder;
}

static struct path user_home(void)
{
    const char *home = variable_text("HOME");
    char strings[PATH_MAX];
    struct passwd entry, *user = NULL;
    if (!home)
        getpwuid_r(getuid(), &entry, strings, sizeof strings, &user);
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

struct path path_of_shared_root(void)
{
    const char *cache = either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    return cache ? expanded(cache) : inside(hub_home(), "hub");
}

struct path path_in_cache(struct path root, const char *repository)
{
    int owner = (int)strcspn(repository, "/");
    return inside(root,
                  path_of("models--%.*s--%s", owner, repository, repository + owner + 1).text);
}

struct path path_of_shared_cache(const char *repository)
{
    return path_in_cache(path_of_shared_root(), repository);
}

struct path path_of_llama_cpp_cache(void)
{
    const char *cache = variable_text("LLAMA_CACHE");
    return cache ? expanded(cache) : inside(cache_home(), "llama.cpp");
}

bool path_of_ollama_store(size_t index, struct path *store)
{
    /* A user's own, then the service's: from the install script, distributions, and the snap. */
    static const char *const usual[] = {
        "~/.ollama/models",
        "/usr/share/ollama/.ollama/models",
        "/var/lib/ollama/.ollama/models",
        "/var/lib/ollama/models",
        "/var/lib/ollama",
        "/var/snap/ollama/common/models",
    };
    const char *given = variable_text("OLLAMA_MODELS");
    if (index >= (given ? 1 : COUNT_OF(usual)))
        return false;
    *store = expanded(given ? given : usual[index]);
    return true;
}

static struct path first_word(const char *text)
{
    text = text ? text + strspn(text, SPACE) : "";
    return path_of("%.*s", (int)strcspn(text, SPACE), text);
}

struct path first_word_in(const char *file)
{
    struct bytes text = {0};
    file_read(file, MAX_WORD_FILE_BYTES, &text, NULL);
    struct path word = first_word(text.data);
    bytes_free(&text);
    return word;
}

struct path hub_token(void)
{
    if (is_true(variable_text("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return (struct path){""};
    struct path given = first_word(either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"));
    const char *file = variable_text("HF_TOKEN_PATH");
    return *given.text ? given
                       : first_word_in((file ? expanded(file) : inside(hub_home(), "token")).text);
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
