/* The language models on this machine, as clients may name them. */
#pragma once

#include "base/path.h"
#include "cli/serve/models/resident.h"

/* What a listing says of a model. */
struct offer {
    char name[NAME_ROOM], quantization[32];
    const char *kind; /* as in resident_calls */
    bool is_folder;
    uint64_t bytes;
    time_t modified;
};

/* Zeroed means empty. The caller frees `items`. */
struct offers {
    struct offer *items;
    size_t count, capacity;
    bool failed; /* for want of memory */
};

/* NULL when out of memory. */
struct offer *offers_add(struct offers *offers, const char *name, const char *kind);

void catalog_list(struct offers *offers);
/* Only ever finds a model that is listed, whatever `name` holds, and uses no network. */
bool catalog_find(const char *name, struct offer *offer, struct refusal *refusal);
/* Checks the model's files, and sets `*path`, which the caller frees. */
clinfer_status catalog_resolve(const struct offer *offer, char **path, clinfer_error *error);
