/* The shapes that a search tries, and in what order. */
#pragma once

#include "backend/opencl/tune/tuning.h"

#define MAX_CANDIDATES 256

struct candidate_shape {
    struct recipe recipe;
    double seconds; /* INFINITY if it was rejected or given up */
};

/* What has been tried so far. The first is the default. */
struct candidates {
    enum tuned kind;
    struct recipe earlier_winner; /* METHOD_SIMPLE if there is none */
    struct candidate_shape tried[MAX_CANDIDATES];
    size_t count;
};

/* Likely shapes come first, then the neighbours of the fastest so far. False when none is left. */
bool candidates_next(const struct candidates *candidates, struct recipe *next);
const struct candidate_shape *candidates_fastest(const struct candidates *candidates);
