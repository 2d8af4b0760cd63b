/* The data of a pickle in protocol 2, as torch.save writes it. Nothing in it is called. */
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/view.h"

struct pickled {
    enum {
        PICKLED_OTHER,
        PICKLED_NUMBER,
        PICKLED_TEXT, /* also a global, as its module and its name, each with a line break */
        PICKLED_TUPLE,
        PICKLED_CALL, /* of the global in `text`, with the items as its arguments */
    } kind;
    int64_t number;
    struct text_view text;
    const struct pickled *items;
    size_t count;
};

/* Reads one pickle. `*entries` gets, as a tuple, all that was put into any of its dictionaries
 * (each key before its value) or lists. False if it is damaged or too large, or without memory. */
bool pickle_read(struct reader *reader, struct arena *arena, struct pickled *entries);
