/* Finding the name that a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* Set `typed` and its length, offer every valid name, then read `best`: NULL if none is close. */
struct nearest {
    const char *typed, *best;
    size_t typed_length, best_length, distance;
};

void nearest_offer(struct nearest *nearest, const char *name, size_t length);
