/* A model that translates texts. */
#pragma once

#include "base/arena.h"
#include "base/view.h"
#include "cli/serve/models/resident.h"

#include <clinfer/translate.h>

struct interpreter {
    struct resident resident;
    clinfer_translator *translator;
    /* Copied from the translator, which may be unloaded. */
    struct spoken {
        clinfer_translator_language *items;
        size_t count;
    } sources, targets;
    struct arena arena;
};

extern const struct resident_calls interpreter_calls;

/* By its code or tag, in any letter case and with or without a region; or NULL. */
const clinfer_translator_language *interpreter_find(const struct spoken *spoken, const char *name);

struct interpretation {
    const char *source, *target;
    const struct text_view *texts;
    size_t count, ranks;
    bool unwraps;
    int socket;                /* the work stops if its peer leaves */
    struct arena *arena;       /* for the results' texts */
    struct text_view *results; /* [count, ranks]; where there is no such rank, the one before */
    size_t cut_count;          /* grows by the sentences that were cut off */
};

bool interpreter_run(struct interpreter *interpreter, struct interpretation *work,
                     struct refusal *refusal);
