/* Requests to the hub. A build without libcurl has http_absent.c, which explains that. */
#pragma once

#include <jansson.h>

/* The hub's description of a repository: its commit and its files. */
int http_describe(const char *repository, json_t **description);

/* Continues what `descriptor` holds until it is the whole file. `size` is -1 if unknown. */
int http_download(const char *repository, const char *commit, const char *file, long long size,
                  int descriptor);
