/* Kernel objects that wait for the next plan, since making one costs more than launching it. */
#pragma once

#include "platform/context.h"

struct spares {
    struct pile *piles;
    size_t count, capacity;
};

/* NULL if there is none. */
cl_kernel spares_take(struct spares *spares, cl_program program, const char *name);
/* False if there is no room. `name` must be a literal. */
bool spares_give(struct spares *spares, cl_program program, const char *name, cl_kernel kernel);
void spares_clear(struct spares *spares, const struct context *context);
