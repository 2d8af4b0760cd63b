/* Finding the name that a mistyped word was meant to be. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Set `typed` and its length, offer every valid name, then read `best`: NULL if none is close. */
struct nearest {
    const char *typed, *best;
    size_t typed_length, best_length, distance;
};

void nearest_offer(struct nearest *nearest, const char *name, size_t length);
/* Insertions, deletions, substitutions and perhaps swaps of neighbours that make `a`, in any case,
 * into `b`. Only the first 40 bytes count. */
size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length, bool swaps);
