/* A vocabulary as a list of pieces. A translation model numbers them its own way, whatever the
 * tokenizer that cuts a text into them. */
#pragma once

#include "base/arena.h"
#include "text/tokenizer.h"

#define MAX_PIECES 1048576

struct piece_table {
    const char **pieces; /* by id; NULL where there is none */
    size_t count;
    struct piece_entry *sorted;
    size_t sorted_count;
};

/* These three return false when out of memory. Ids from `count` on are passed over. */
bool piece_table_start(struct piece_table *table, size_t count, struct arena *arena);
bool piece_table_set(struct piece_table *table, size_t id, struct text_view piece,
                     struct arena *arena);
bool piece_table_finish(struct piece_table *table, struct arena *arena);

/* The lowest id of that spelling, or NO_TOKEN. */
int32_t piece_table_find(const struct piece_table *table, struct text_view piece);
