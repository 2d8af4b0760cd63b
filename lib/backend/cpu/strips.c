#include "backend/cpu/strips.h"

#define TILES_PER_THREAD 2
#define TASKS_PER_THREAD 8
/* With fewer rows, filling the strip takes too large a share of the time. */
#define LEAST_TILE_ROWS 48

struct tiling {
    const struct strip_job *job;
    size_t tile_rows, row_tiles, strips, tiles, tiles_per_task;
    uint8_t *scratch;
    size_t scratch_bytes;
};

static void run_tile(const struct tiling *tiling, size_t index, size_t thread)
{
    const struct strip_job *job = tiling->job;
    float *sums = (float *)(tiling->scratch + thread * tiling->scratch_bytes);
    float *buffer = sums + tiling->tile_rows * STRIP;
    size_t strip = index % tiling->strips, band = index / tiling->strips;
    struct strip_tile tile = {
        .matrix = band / tiling->row_tiles,
        .strip = strip,
        .row = band % tiling->row_tiles * tiling->tile_rows,
        .column = strip_start(job->columns, strip),
        .memory = buffer + job->depth_step * STRIP,
    };
    tile.rows = size_min(tiling->tile_rows, job->rows - tile.row);
    tile.columns = strip_start(job->columns, strip + 1) - tile.column;
    for (size_t first = 0; first < job->depth; first += job->depth_step) {
        struct strip_product product = {
            .a = job->left(job, tile.matrix),
            .sums = sums,
            .rows = tile.rows,
            .depth = size_min(job->depth_step, job->depth - first),
            .columns = tile.columns,
            .accumulate = first > 0,
        };
        product.a.data += tile.row * product.a.row + first * product.a.column;
        job->right(job, &tile, first, buffer, &product);
        job->call->cpu->kernels.multiply_strip(&product);
    }
    job->finish(job, &tile, sums);
}

/* Neighbouring strips go to one thread, since each fetches ahead for the next. */
static void tiles_task(void *context, size_t index, size_t thread)
{
    const struct tiling *tiling = context;
    size_t end = size_min(tiling->tiles, (index + 1) * tiling->tiles_per_task);
    for (size_t tile = index * tiling->tiles_per_task; tile < end; tile++)
        run_tile(tiling, tile, thread);
}

static size_t choose_tile_rows(const struct strip_job *job, size_t strips, size_t threads)
{
    size_t wanted =
        threads == 1 ? 1 : divide_up(TILES_PER_THREAD * threads, strips * job->matrices);
    size_t parts = size_max(size_min(wanted, job->rows / LEAST_TILE_ROWS),
                            divide_up(job->rows, MOST_TILE_ROWS));
    return round_up(round_up(divide_up(job->rows, parts), HELD_ROWS), job->row_unit);
}

bool strips_run(const struct strip_job *job)
{
    struct cpu *cpu = job->call->cpu;
    size_t threads = threads_count(cpu->threads);
    struct tiling tiling = {.job = job, .strips = strip_count(job->columns)};
    tiling.tile_rows = choose_tile_rows(job, tiling.strips, threads);
    tiling.row_tiles = divide_up(job->rows, tiling.tile_rows);
    tiling.tiles = job->matrices * tiling.row_tiles * tiling.strips;
    tiling.tiles_per_task = size_max(tiling.tiles / (threads * TASKS_PER_THREAD), 1);
    tiling.scratch_bytes = (tiling.tile_rows + job->depth_step) * STRIP * sizeof(float) +
                           round_up(job->own_bytes, CACHE_LINE);
    tiling.scratch = scratch_reserve(&cpu->per_thread, threads, tiling.scratch_bytes);
    if (!tiling.scratch)
        return false;
    threads_run(cpu->threads, divide_up(tiling.tiles, tiling.tiles_per_task), tiles_task, &tiling);
    return true;
}
