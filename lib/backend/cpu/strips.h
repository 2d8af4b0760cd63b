/* Cuts matrix products into tiles of one strip's width, and runs them on the threads. */
#pragma once

#include "backend/cpu/ops.h"

/* A strip of this many rows stays in the first-level cache. */
#define STRIP_DEPTH 128
#define MOST_TILE_ROWS 516

struct strip_tile {
    size_t matrix, strip;
    size_t row, rows, column, columns;
    void *memory; /* `own_bytes` for this tile's callbacks */
};

/* `matrices` products of A [rows, depth] and B [depth, columns]. No size is 0. */
struct strip_job {
    const struct call *call;
    size_t matrices, rows, depth, columns;
    size_t row_unit;   /* tiles have a multiple of this many rows; MOST_TILE_ROWS at most */
    size_t depth_step; /* B is asked for in runs of this many rows */
    size_t own_bytes;
    struct strided (*left)(const struct strip_job *job, size_t matrix);
    /* Gives the product its rows of B, from `first` on, in `buffer`. */
    void (*right)(const struct strip_job *job, const struct strip_tile *tile, size_t first,
                  float *buffer, struct strip_product *product);
    void (*finish)(const struct strip_job *job, const struct strip_tile *tile, const float *sums);
};

/* Returns false when out of memory. */
bool strips_run(const struct strip_job *job);

static inline size_t strip_count(size_t columns)
{
    return divide_up(columns, STRIP);
}

/* Where a strip begins. They are about equally wide, since a narrow one is slow. */
static inline size_t strip_start(size_t columns, size_t strip)
{
    return size_min(strip * divide_up(columns, STRIP_UNIT) / strip_count(columns) * STRIP_UNIT,
                    columns);
}
