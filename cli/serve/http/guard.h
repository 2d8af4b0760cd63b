/* Who may use the HTTP server. */
#pragma once

#include "cli/serve/refusal.h"
#include "cli/serve/settings.h"

#define KEY_ROOM 512

struct guard {
    const struct serve_settings *settings;
    char (*keys)[KEY_ROOM]; /* padded with zeros */
    size_t key_count;
    bool checks_host;
};

/* guard_close in any case. */
int guard_open(struct guard *guard, const struct serve_settings *settings, bool loopback);
void guard_close(struct guard *guard);

/* These take a header's value, or NULL if it is absent. */

/* A browser names the page behind each request that can do more than fetch. `host` and
 * `site` (Sec-Fetch-Site) tell whether it is the server's own. */
bool guard_check_origin(const struct guard *guard, const char *origin, const char *host,
                        const char *site, struct refusal *refusal);
/* A page whose name was pointed at 127.0.0.1 can fetch too, but the request carries that name. */
bool guard_check_host(const struct guard *guard, const char *host, struct refusal *refusal);
/* Sets `*key` to the number of the key, from 1, if the server has any. Either header will do. */
bool guard_check_key(const struct guard *guard, const char *authorization, const char *api_key,
                     size_t *key, struct refusal *refusal);
