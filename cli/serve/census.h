/* What the server's models are and do, copied, since some come and go. */
#pragma once

#include "cli/serve/server.h"

struct model_state {
    char name[NAME_ROOM];
    const char *kind;
    struct resident_counts counts;
    size_t context;      /* of a language model */
    double device_share; /* likewise */
};

struct census {
    struct model_state models[MAX_LISTED + 3 + MAX_LOADED_MODELS];
    size_t count;
    /* Of all language models together. */
    struct generator_counts answers;
    size_t slots;
};

/* The models that the flags name, and the others that are loaded. */
void census_take(struct server *server, struct census *census);
/* NULL if it has none of that name. */
const struct model_state *census_find(const struct census *census, const char *name);
/* Every model that a request may name. False after refusing. The caller frees them in any case. */
bool census_list_offers(const struct server *server, struct offers *offers,
                        struct refusal *refusal);
/* One of them, by any of its names. */
bool census_find_offer(const struct server *server, const char *name, struct offer *offer,
                       struct refusal *refusal);
