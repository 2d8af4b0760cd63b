#include "io/hub/hub.h"

#include <ctype.h>
#include <stdlib.h>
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

struct path percent_encoded(const char *text, const char *kept)
{
    struct path encoded = {""};
    size_t used = 0;
    for (const char *at = text; *at && used + sizeof "%00" < sizeof encoded.text; at++) {
        if (strchr(kept, *at) || *at == '.' || name_is_plain(at, 1))
            encoded.text[used++] = *at;
        else
            used += (size_t)sprintf(encoded.text + used, "%%%02X", (unsigned char)*at);
    }
    return encoded;
}

/* A browser copies a space as %20, and the slash in a branch's name as %2F. */
void decode_percents(char *text)
{
    char *out = text;
    for (const char *at = text; *at;) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        long byte = is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : 0;
        *out++ = (char)(byte ? byte : *at);
        at += byte ? strlen("%20") : 1;
    }
    *out = '\0';
}

static bool copy_part(char *field, size_t size, const char *text, size_t length)
{
    return snprintf(field, size, "%.*s", (int)length, text) < (int)size;
}

/* The length of the first of `starts`, which ends in NULL, that `text` begins with; else 0. */
static size_t start_length(const char *text, const char *const *starts)
{
    for (; *starts; starts++) {
        if (ascii_strncasecmp(text, *starts, strlen(*starts)) == 0)
            return strlen(*starts);
    }
    return 0;
}

#define START_LENGTH(text, ...) start_length(text, (const char *const[]){__VA_ARGS__, NULL})

static size_t site_length(const char *text)
{
    size_t scheme = START_LENGTH(text, "https://", "http://");
    size_t host = START_LENGTH(text + scheme, "huggingface.co/", "www.huggingface.co/", "hf.co/");
    return host ? scheme + host : scheme ? START_LENGTH(text, hub_endpoint().text) : 0;
}

bool name_is_on_hub(const char *text)
{
    return text_starts(text, CLINFER_HUB_PREFIX) || (site_length(text) && access(text, F_OK) != 0);
}

/* Returns what follows it, or NULL. Only the hub's own refs have slashes that are not encoded. */
static const char *take_revision(const char *text, struct hub_name *name)
{
    size_t length = START_LENGTH(text, "refs/pr/", "refs/convert/");
    length += strcspn(text + length, "/:");
    if (!copy_part(name->revision, sizeof name->revision, text, length))
        return NULL;
    decode_percents(name->revision);
    if (!path_is_confined(name->revision))
        return NULL;
    if (strcmp(name->revision, "main") == 0)
        *name->revision = '\0';
    return text + length;
}

static bool split_name(const char *text, bool is_address, const char *file, struct hub_name *name)
{
    size_t owner = strcspn(text, "/");
    if (!text[owner] || !name_is_plain(text, owner))
        return false;
    size_t model = strcspn(text + owner + 1, "/:@"), length = owner + 1 + model;
    if (!name_is_plain(text + owner + 1, model) ||
        !copy_part(name->repository, sizeof name->repository, text, length))
        return false;
    const char *rest = text + length;
    size_t view = is_address
                      ? START_LENGTH(rest, "@", "/blob/", "/resolve/", "/tree/", "/raw/", "/blame/")
                      : *rest == '@';
    if (view && !(rest = take_revision(rest + view, name)))
        return false;
    /* Ollama's names have a tag, which may also be "latest" or a file. */
    if (!file && ascii_strcasecmp(rest, ":latest") == 0)
        return true;
    if (!file && *rest == ':' && !text_ends(rest, ".gguf"))
        return name_is_plain(rest + 1, strlen(rest + 1)) &&
               copy_part(name->quant, sizeof name->quant, rest + 1, strlen(rest + 1));
    if (!file && (!rest[0] || !rest[1]))
        return true;
    const char *path = file ? file : rest + 1;
    if (!copy_part(name->file, sizeof name->file, path, strlen(path)))
        return false;
    if (is_address && !file)
        decode_percents(name->file);
    return path_is_confined(name->file);
}

clinfer_status name_parse(const char *text, const char *file, struct hub_name *name,
                          clinfer_error *error)
{
    size_t uri = START_LENGTH(text, CLINFER_HUB_PREFIX "//");
    const char *rest = text + (uri ? uri : START_LENGTH(text, CLINFER_HUB_PREFIX));
    size_t site = site_length(rest);
    rest += site;
    size_t length = site ? strcspn(rest, "?#") : strlen(rest);
    while ((site || uri) && length && rest[length - 1] == '/')
        length--;
    struct path page = path_of("%.*s", (int)length, rest);
    size_t type = site || uri ? START_LENGTH(page.text, "models/") : 0;
    bool is_other =
        (site || uri) && START_LENGTH(page.text, "datasets/", "spaces/", "collections/");
    if (!is_other && split_name(page.text + type, site, file, name))
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, text, "not the name of a model on Hugging Face");
    error_hint(error, "write hf:OWNER/REPO, hf:OWNER/REPO:QUANT or hf:OWNER/REPO/FILE");
    return CLINFER_ERROR_INPUT;
}

struct path name_spell(const struct hub_name *name)
{
    return path_of("hf.co/%s%s%s%s%s%s%s", name->repository, *name->revision ? "@" : "",
                   percent_encoded(name->revision, "").text, *name->quant ? ":" : "", name->quant,
                   *name->file ? "/" : "", percent_encoded(name->file, "/").text);
}

struct path name_quantization(const char *name)
{
    struct path found = {""};
    for (size_t length; *name; name += length + (name[length] != '\0')) {
        length = strcspn(name, "-./: ");
        size_t letters = START_LENGTH(name, "Q", "IQ", "TQ", "FP", "F", "BF", "MXFP");
        if (letters && ascii_is_digit(name[letters]) && name_is_plain(name, length))
            found = path_of("%.*s", (int)length, name);
    }
    for (char *at = found.text; *at; at++)
        *at = ascii_upper(*at);
    return found;
}
