/* What the ops on attention heads and KV caches share. */
#pragma once

#include "graph/define.h"

/* These return NULL, or what does not fit. */
const char *check_heads(const struct node *node, size_t rows, size_t width);
/* `results` holds the shapes of the queries, keys and values; the caches replace the last two. */
const char *infer_stored_heads(const struct node *node, struct results *results);

bool is_cache(const struct tensor *cache, size_t width);
bool are_caches(const struct tensor *keys, const struct tensor *values, size_t width);

struct head_widths {
    size_t queries, keys;
};

/* Connects the batch, the rotation table and the heads' norms, and makes the results that are
 * caches. */
struct head_widths example_heads(struct example *example, size_t first_cache, size_t caches);
struct tensor *example_cache(struct example *example, enum type type, size_t width);
