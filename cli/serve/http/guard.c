#include "cli/serve/http/guard.h"

#include "cli/support/input.h"
#include "cli/support/report.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SCHEME "Bearer "

static int add_key(struct guard *guard, const char *key)
{
    size_t length = *key == '#' ? 0 : strlen(key);
    while (length && strchr(" \t", key[length - 1]))
        length--;
    if (length >= KEY_ROOM)
        return report_failure(EXIT_USAGE, guard->settings->key_file,
                              "a key may have %d bytes at most", KEY_ROOM - 1);
    if (!length)
        return EXIT_DONE;
    void *keys = realloc(guard->keys, (guard->key_count + 1) * KEY_ROOM);
    if (!keys)
        return report_no_memory();
    guard->keys = keys;
    memcpy(memset(guard->keys[guard->key_count++], 0, KEY_ROOM), key, length);
    return EXIT_DONE;
}

int guard_open(struct guard *guard, const struct serve_settings *settings, bool loopback)
{
    *guard = (struct guard){.settings = settings, .checks_host = loopback && !settings->key_file};
    if (!settings->key_file)
        return EXIT_DONE;
    struct bytes text = {0};
    int status = input_read_file(settings->key_file, INPUT_PROMPT, &text);
    for (char *rest = text.data, *line; !status && (line = strsep(&rest, "\n"));)
        status = add_key(guard, line + strspn(line, " \t"));
    free(text.data);
    if (!status && !guard->key_count)
        return report_failure(EXIT_USAGE, settings->key_file,
                              "it holds no key; put each on a line that does not start with #");
    return status;
}

void guard_close(struct guard *guard)
{
    free(guard->keys);
}

static bool is_listed(const struct text_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *item = list->items[i];
        size_t length = strlen(item);
        length -= length && item[length - 1] == '/';
        if (strcmp(item, "*") == 0 ||
            (strlen(name) == length && strncasecmp(item, name, length) == 0))
            return true;
    }
    return false;
}

/* Whether HOST[:PORT] is none that a stranger could have pointed here. */
static bool is_own_host(const struct guard *guard, const char *host)
{
    char name[256];
    bool bracketed = *host == '[';
    host += bracketed;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host, bracketed ? "]" : ":"), host);
    struct in6_addr address;
    return inet_pton(bracketed ? AF_INET6 : AF_INET, name, &address) == 1 ||
           strcasecmp(name, "localhost") == 0 || strcasecmp(name, guard->settings->host) == 0 ||
           is_listed(&guard->settings->hosts, name);
}

bool guard_check_origin(const struct guard *guard, const char *origin, const char *host,
                        const char *site, struct refusal *refusal)
{
    if (!origin || is_listed(&guard->settings->origins, origin))
        return true;
    const char *page = strstr(origin, "://");
    page = page ? page + strlen("://") : NULL;
    /* Behind a proxy that rewrites the host, only the browser knows. */
    bool is_same = page && ((host && strcasecmp(page, host) == 0) ||
                            (site && strcmp(site, "same-origin") == 0));
    return (is_same && (guard->key_count || is_own_host(guard, page))) ||
           refuse(refusal, STATUS_FORBIDDEN,
                  "web pages from '%.200s' may not use this server; --allow-origin lets them",
                  origin);
}

bool guard_check_host(const struct guard *guard, const char *host, struct refusal *refusal)
{
    return !guard->checks_host || !host || is_own_host(guard, host) ||
           refuse(refusal, STATUS_FORBIDDEN,
                  "this server is not called '%.*s'; --allow-host lets it be",
                  (int)strcspn(host, ":"), host);
}

/* Its number, or 0. Every byte of every key is looked at, so the time tells neither a key's text
 * nor its length. */
static size_t find_key(const struct guard *guard, const char *given)
{
    char padded[KEY_ROOM] = {0};
    given += strspn(given, " ");
    memcpy(padded, given, strnlen(given, sizeof padded));
    size_t found = 0;
    for (size_t key = 0; key < guard->key_count; key++) {
        volatile unsigned char difference = 0;
        for (size_t i = 0; i < KEY_ROOM; i++)
            difference |= (unsigned char)(guard->keys[key][i] ^ padded[i]);
        found = difference == 0 ? key + 1 : found;
    }
    return found;
}

bool guard_check_key(const struct guard *guard, const char *authorization, const char *api_key,
                     size_t *key, struct refusal *refusal)
{
    if (!guard->key_count)
        return true;
    bool bears = authorization && strncasecmp(authorization, SCHEME, strlen(SCHEME)) == 0;
    *key = find_key(guard, bears ? authorization + strlen(SCHEME) : "");
    if (!*key && api_key)
        *key = find_key(guard, api_key);
    if (*key)
        return true;
    refusal->code = "invalid_api_key";
    return refuse(refusal, STATUS_UNAUTHORIZED,
                  "the API key is missing or wrong; send 'Authorization: " SCHEME "KEY'");
}
