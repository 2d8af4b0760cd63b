/* The plans that a decoder has made, kept within the memory set aside for them. */
#pragma once

#include "model/transformer.h"

#define MAX_PLANS 16

struct kept_plan {
    struct plan *plan;
    struct batch_shape shape;
    size_t bytes;
    uint64_t last_use;
};

/* Zeroed means empty. */
struct plans {
    struct kept_plan kept[MAX_PLANS];
    size_t count;
    uint64_t uses;
};

/* NULL if there is none for this shape. */
struct plan *plans_find(struct plans *plans, const struct batch_shape *shape);
/* Frees plans until one more of `bytes` keeps them all within `budget`. */
void plans_make_room(struct plans *plans, size_t bytes, size_t budget);
/* After plans_make_room. Takes the plan over. */
void plans_add(struct plans *plans, struct plan *plan, const struct batch_shape *shape,
               size_t bytes);
void plans_clear(struct plans *plans);
