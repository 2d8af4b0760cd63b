#include "cli/hub/names.h"

#include "cli/report.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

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

/* A browser copies a space as %20. */
static void decode_percents(char *text)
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

/* OWNER/REPO/blob/main/FILE?download=true, from a browser, becomes OWNER/REPO/FILE. */
static struct path name_in_address(const char *address)
{
    static const char *const views[] = {"/blob/main/", "/resolve/main/", "/tree/main/", NULL};
    struct path page = path_of("%.*s/", (int)strcspn(address, "?#"), address);
    decode_percents(page.text);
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
