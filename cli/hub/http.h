/* Requests to the hub. A build without libcurl has http_absent.c, which explains that. */
#pragma once

#include <jansson.h>

/* The hub's description of a repository: its commit and its files. */
int http_describe(const char *repository, json_t **description);

struct hub_file {
    const char *repository, *commit, *name;
    long long size;   /* -1 if unknown */
    const char *hash; /* as the hub lists it, or NULL */
};

/* Continues what `descriptor` holds until it is the whole file, and reads it back to check it. */
int http_download(const struct hub_file *file, int descriptor);
