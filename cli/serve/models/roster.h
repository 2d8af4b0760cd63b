/* The catalog's models that are loaded because requests named them. One request at a time loads a
 * model, after unloading the idlest others until it fits. */
#pragma once

#include "cli/serve/models/catalog.h"
#include "cli/serve/models/generator.h"

#include <stdatomic.h>

static inline void add_answer_totals(struct generator_counts *sum,
                                     const struct generator_counts *more)
{
    sum->steps += more->steps;
    sum->prompt_tokens += more->prompt_tokens;
    sum->reused_tokens += more->reused_tokens;
    sum->generated_tokens += more->generated_tokens;
}

struct roster {
    const struct serve_settings *settings;
    const struct runner *pattern; /* the options for every model */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct guest *guests; /* the most recently used first */
    bool is_changing;     /* a thread is loading or unloading */
    size_t waiting;
    atomic_size_t longest_context;    /* that any has had */
    struct generator_counts unloaded; /* the totals of those that have gone */
};

/* Loads the model if need be, unless the peer of `socket` leaves. It stays until it is given back.
 * Without a `name` it is the one that was used last, or the only one. NULL after refusing. */
struct language *roster_take(struct roster *roster, const char *name, int socket,
                             struct refusal *refusal);
void roster_give(struct roster *roster, struct language *language);

/* Calls `each` with every loaded model, while none can go, and returns `unloaded`. */
struct generator_counts roster_visit(struct roster *roster,
                                     void (*each)(void *user, struct language *language),
                                     void *user);
/* Unloads a model that is unwanted, has been idle for --idle-unload, or whose file has changed. */
void roster_tidy(struct roster *roster);
/* If it is loaded: now, or once its requests have ended. */
void roster_unload(struct roster *roster, const char *name);
/* After every model was given back. */
void roster_close(struct roster *roster);
