#include "model/translate/pieces.h"

#include "base/sizes.h"

#include <stdlib.h>

struct piece_entry {
    struct text_view piece;
    size_t id;
};

bool piece_table_start(struct piece_table *table, size_t count, struct arena *arena)
{
    *table = (struct piece_table){arena_allocate(arena, count + 1, sizeof *table->pieces), count,
                                  NULL, 0};
    return table->pieces != NULL;
}

bool piece_table_set(struct piece_table *table, size_t id, struct text_view piece,
                     struct arena *arena)
{
    if (id >= table->count || !piece.size)
        return true;
    table->pieces[id] = arena_copy_text(arena, piece.data, piece.size);
    return table->pieces[id] != NULL;
}

static int compare_pieces(struct text_view a, struct text_view b)
{
    return a.size != b.size ? (a.size > b.size) - (a.size < b.size)
           : a.size         ? memcmp(a.data, b.data, a.size)
                            : 0;
}

static int compare_entries(const void *first, const void *second)
{
    const struct piece_entry *a = first, *b = second;
    int order = compare_pieces(a->piece, b->piece);
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

bool piece_table_finish(struct piece_table *table, struct arena *arena)
{
    table->sorted = arena_allocate(arena, table->count + 1, sizeof *table->sorted);
    if (!table->sorted)
        return false;
    for (size_t id = 0; id < table->count; id++) {
        if (table->pieces[id])
            table->sorted[table->sorted_count++] =
                (struct piece_entry){view_of(table->pieces[id]), id};
    }
    qsort(table->sorted, table->sorted_count, sizeof *table->sorted, compare_entries);
    return true;
}

int32_t piece_table_find(const struct piece_table *table, struct text_view piece)
{
    size_t low = 0, high = table->sorted_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_pieces(table->sorted[middle].piece, piece) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < table->sorted_count && view_equal(table->sorted[low].piece, piece);
    return found ? (int32_t)table->sorted[low].id : NO_TOKEN;
}
