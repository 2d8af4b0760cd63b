/* Requests to the hub. A build without libcurl has http_absent.c, which explains that. */
#pragma once

#include "io/hub/digest.h"
#include "io/hub/names.h"

#include <jansson.h>

enum {
    /* Beside the exit statuses: nothing answered, and nothing was reported. */
    HUB_UNREACHABLE = -2,
};

/* The hub's description of a repository: its commit and its files. With HUB_UNREACHABLE, `why`
 * has the cause. */
int http_describe(const struct hub_name *name, json_t **description, struct path *why);

struct hub_file {
    const char *repository, *commit, *name;
    long long size;   /* -1 if unknown */
    const char *hash; /* as the hub lists it, or NULL */
    /* Unless NULL, judges the file from its first bytes, and the download ends if it is refused. */
    struct preview *preview;
    bool was_previewed; /* by this command, so what is held of it is no news */
};

/* Continues what `descriptor` holds until it is the whole file, and reads it back to check it. */
int http_download(const struct hub_file *file, int descriptor, struct digest *sha256);
/* Continues only until the file's preview has seen enough. */
int http_download_start(const struct hub_file *file, int descriptor);
