/* Attention with an online softmax. A task takes one key head and a band of neighbouring rows, so
 * that each stretch of the cache is read once for all the queries that share it. When that makes
 * too few tasks, as in decoding, the positions are split into parts which are merged afterwards. */
#include "graph/attention.h"
#include "backend/cpu/ops.h"

#include <float.h>
#include <math.h>

#define STRETCH 64      /* positions handled at a time */
#define BAND_QUERIES 48 /* rows times the heads that share a key head */
#define ENOUGH_TASKS 32 /* fixed, so that results do not depend on the threads */
#define PART_POSITIONS 256
#define DIRECT_QUERIES 4 /* more than this repay a contiguous fp32 copy of a stretch */

struct attention {
    const struct call *call;
    const struct sight *sights;         /* of each row */
    size_t head_size, key_heads, group; /* `group` query heads share a key head */
    size_t *bands;                      /* the first row of each, then the number of rows */
    size_t band_count, most_queries, parts;
    float *scratch;
    size_t scratch_floats; /* for each thread */
    float *partials;       /* a softmax for each task, if there are several parts */
};

/* For each query: the highest score so far, the sum of exp(score - peak), and the values weighted
 * by those terms. */
struct softmax {
    float *peaks, *totals;
    struct floats sums;
};

/* One band and one key head. */
struct work {
    const struct attention *attention;
    size_t first_row, rows, head;
    struct floats queries, scores;
    float *copy; /* of a stretch */
};

static size_t softmax_floats(const struct attention *attention)
{
    return round_up(attention->most_queries * (attention->head_size + 2), 16);
}

static struct softmax softmax_at(const struct work *work, float *memory)
{
    size_t queries = work->queries.rows, size = work->attention->head_size;
    return (struct softmax){.sums = {memory, queries, size},
                            .peaks = memory + queries * size,
                            .totals = memory + queries * (size + 1)};
}

static size_t visible_end(const struct attention *attention, size_t row)
{
    return attention->sights[row].end;
}

static size_t visible_start(const struct attention *attention, size_t row)
{
    return attention->sights[row].start;
}

/* Where a query is in X and in the result. */
static size_t query_offset(const struct work *work, size_t query)
{
    const struct attention *attention = work->attention;
    size_t row = work->first_row + query / attention->group;
    return ((row * attention->key_heads + work->head) * attention->group +
            query % attention->group) *
           attention->head_size;
}

static void scale_floats(const float *x, float factor, size_t count, float *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = x[i] * factor;
}

/* A head's slots lie too far apart for the processor to foresee. */
static void prefetch_stretch(const uint8_t *data, size_t count, size_t stride, size_t bytes)
{
    for (size_t i = 0; i < count; i++)
        for (size_t line = 0; line < bytes; line += 64)
            prefetch(data, i * stride + line);
}

/* This head's keys or values at `count` positions, in a type that the float kernels read. */
static struct matrix read_stretch(const struct work *work, enum port port, size_t position,
                                  size_t count)
{
    const struct attention *attention = work->attention;
    const struct call *call = attention->call;
    const struct tensor *cache = call->node->in[port];
    size_t size = attention->head_size, stride = type_bytes(cache->type, tensor_width(cache));
    size_t sequence = attention->sights[work->first_row].sequence;
    /* A head may begin and end inside a quantised block. */
    size_t block = type_traits(cache->type)->block_values, skipped = work->head * size % block;
    const uint8_t *first = (const uint8_t *)call->operands.in[port] +
                           type_bytes(cache->type, work->head * size - skipped);
    const uint8_t *data =
        first + attention_slot(call->node, &call->operands, sequence, position) * stride;
    bool scattered = call->node->in[IN_ANCESTRY] != NULL;
    if (!scattered)
        prefetch_stretch(data, count, stride, type_bytes(cache->type, round_up(size, block)));
    if (block == 1 && work->queries.rows <= DIRECT_QUERIES && !scattered)
        return (struct matrix){cache->type, data, count, size, stride};
    size_t width = round_up(skipped + size, block);
    for (size_t i = 0; i < count; i++) {
        size_t slot = attention_slot(call->node, &call->operands, sequence, position + i);
        call->cpu->kernels.decode(cache->type, first + slot * stride, width,
                                  work->copy + i * width);
    }
    return (struct matrix){TYPE_F32, (const uint8_t *)(work->copy + skipped), count, size,
                           width * sizeof(float)};
}

/* Turns one query's scores into weights, which are 0 at the positions it may not see. */
static void weigh(const struct work *work, size_t query, size_t position, size_t count,
                  const struct softmax *softmax)
{
    const struct attention *attention = work->attention;
    const struct kernels *kernels = &attention->call->cpu->kernels;
    size_t row = work->first_row + query / attention->group;
    size_t start = size_min(size_max(visible_start(attention, row), position) - position, count);
    size_t end = size_min(size_max(visible_end(attention, row), position) - position, count);
    float *scores = work->scores.data + query * work->scores.stride;
    if (end - start < count) {
        memset(scores, 0, start * sizeof *scores);
        memset(scores + end, 0, (count - end) * sizeof *scores);
    }
    float soft_cap = attention->call->node->params.soft_cap, old_peak = softmax->peaks[query];
    if (soft_cap != 0)
        kernels->activate(ACTIVATION_SOFT_CAP, soft_cap, scores + start, end - start,
                          scores + start);
    float total = kernels->exponentiate(scores + start, end - start, &softmax->peaks[query]);
    if (softmax->peaks[query] != old_peak && softmax->totals[query] != 0) {
        float shrink = expf(old_peak - softmax->peaks[query]);
        float *sums = softmax->sums.data + query * softmax->sums.stride;
        scale_floats(sums, shrink, attention->head_size, sums);
        softmax->totals[query] *= shrink;
    }
    softmax->totals[query] += total;
}

static void attend_part(const struct work *work, size_t part, const struct softmax *softmax)
{
    const struct attention *attention = work->attention;
    const struct call *call = attention->call;
    size_t size = attention->head_size;
    memset(softmax->sums.data, 0, work->queries.rows * size * sizeof(float));
    for (size_t query = 0; query < work->queries.rows; query++) {
        scale_floats((const float *)call->operands.in[IN_X] + query_offset(work, query),
                     call->node->params.scale, size, work->queries.data + query * size);
        softmax->peaks[query] = -FLT_MAX;
        softmax->totals[query] = 0;
    }
    size_t start = visible_start(attention, work->first_row);
    size_t end = visible_end(attention, work->first_row + work->rows - 1);
    size_t length = round_up(divide_up(end - start, attention->parts), STRETCH);
    start += part * length;
    end = size_min(end, start + length);
    for (size_t position = start; position < end; position += STRETCH) {
        size_t count = size_min(STRETCH, end - position);
        struct matrix keys = read_stretch(work, IN_KEYS, position, count);
        call->cpu->kernels.dot_floats(&keys, work->queries, work->scores);
        for (size_t query = 0; query < work->queries.rows; query++)
            weigh(work, query, position, count, softmax);
        struct matrix values = read_stretch(work, IN_VALUES, position, count);
        call->cpu->kernels.add_weighted(&values, work->scores, softmax->sums);
    }
}

static void write_result(const struct work *work, const struct softmax *softmax)
{
    float *result = work->attention->call->operands.out[0];
    for (size_t query = 0; query < work->queries.rows; query++)
        scale_floats(softmax->sums.data + query * softmax->sums.stride, 1 / softmax->totals[query],
                     work->attention->head_size, result + query_offset(work, query));
}

/* Late bands see the most positions, so they come first. */
static struct work work_for(const struct attention *attention, size_t index, size_t thread)
{
    size_t band = attention->band_count - 1 - index % attention->band_count;
    size_t rows = attention->bands[band + 1] - attention->bands[band];
    float *scores =
        attention->scratch + thread * attention->scratch_floats + softmax_floats(attention);
    float *queries = scores + attention->most_queries * STRETCH;
    return (struct work){
        .attention = attention,
        .first_row = attention->bands[band],
        .rows = rows,
        .head = index / attention->band_count,
        .scores = {scores, rows * attention->group, STRETCH},
        .queries = {queries, rows * attention->group, attention->head_size},
        .copy = queries + attention->most_queries * attention->head_size,
    };
}

static void whole_task(void *context, size_t index, size_t thread)
{
    const struct attention *attention = context;
    struct work work = work_for(attention, index, thread);
    struct softmax softmax =
        softmax_at(&work, attention->scratch + thread * attention->scratch_floats);
    attend_part(&work, 0, &softmax);
    write_result(&work, &softmax);
}

static struct softmax partial(const struct work *work, size_t index)
{
    return softmax_at(work, work->attention->partials + index * softmax_floats(work->attention));
}

static void part_task(void *context, size_t index, size_t thread)
{
    const struct attention *attention = context;
    struct work work = work_for(attention, index / attention->parts, thread);
    struct softmax softmax = partial(&work, index);
    attend_part(&work, index % attention->parts, &softmax);
}

static void merge(const struct softmax *into, const struct softmax *other)
{
    for (size_t query = 0; query < into->sums.rows; query++) {
        float peak = fmaxf(into->peaks[query], other->peaks[query]);
        float own = expf(into->peaks[query] - peak), added = expf(other->peaks[query] - peak);
        into->peaks[query] = peak;
        into->totals[query] = own * into->totals[query] + added * other->totals[query];
        for (size_t i = query * into->sums.stride; i < (query + 1) * into->sums.stride; i++)
            into->sums.data[i] = own * into->sums.data[i] + added * other->sums.data[i];
    }
}

static void merge_task(void *context, size_t index, size_t thread)
{
    const struct attention *attention = context;
    struct work work = work_for(attention, index, thread);
    struct softmax softmax = partial(&work, index * attention->parts);
    for (size_t part = 1; part < attention->parts; part++) {
        struct softmax other = partial(&work, index * attention->parts + part);
        merge(&softmax, &other);
    }
    write_result(&work, &softmax);
}

/* A band is rows of one sequence that see the same positions, or each one more. */
static void divide_work(struct attention *attention, size_t rows)
{
    const struct sight *sights = attention->sights;
    size_t band_rows = divide_up(BAND_QUERIES, attention->group), longest = 0;
    for (size_t row = 0, first = 0; row < rows; row++) {
        if (row == 0 || row - first == band_rows ||
            sights[row].sequence != sights[first].sequence ||
            sights[row].end - sights[row - 1].end > 1)
            attention->bands[attention->band_count++] = first = row;
        attention->most_queries =
            size_max(attention->most_queries, (row - first + 1) * attention->group);
        longest = size_max(longest, visible_end(attention, row) - visible_start(attention, row));
    }
    attention->bands[attention->band_count] = rows;
    size_t tasks = size_max(attention->band_count * attention->key_heads, 1);
    attention->parts = size_min(divide_up(ENOUGH_TASKS, tasks), divide_up(longest, PART_POSITIONS));
}

bool cpu_attention(struct call *call)
{
    struct cpu *cpu = call->cpu;
    const struct tensor *x = call->node->in[IN_X], *keys = call->node->in[IN_KEYS];
    size_t size = call->node->params.head_size;
    size_t rows = tensor_rows(x);
    struct sight *sights =
        scratch_reserve(&cpu->indices, rows + 1, sizeof *sights + sizeof(size_t));
    if (!sights)
        return false;
    for (size_t row = 0; row < rows; row++)
        sights[row] = attention_sight(call->node, &call->operands, row);
    struct attention attention = {
        .call = call,
        .sights = sights,
        .head_size = size,
        .key_heads = tensor_width(keys) / size,
        .group = tensor_width(x) / tensor_width(keys),
        .bands = (size_t *)(sights + rows),
    };
    divide_work(&attention, rows);
    size_t tasks = attention.band_count * attention.key_heads;
    attention.scratch_floats = softmax_floats(&attention) +
                               round_up(attention.most_queries * (STRETCH + size), 16) +
                               STRETCH * (size + 2 * QUANT_MAX_VALUES);
    attention.scratch = scratch_reserve(&cpu->per_thread, threads_count(cpu->threads),
                                        attention.scratch_floats * sizeof(float));
    if (!attention.scratch)
        return false;
    if (attention.parts == 1) {
        threads_run(cpu->threads, tasks, whole_task, &attention);
        return true;
    }
    attention.partials = scratch_reserve(&cpu->shared, tasks * attention.parts,
                                         softmax_floats(&attention) * sizeof(float));
    if (!attention.partials)
        return false;
    threads_run(cpu->threads, tasks * attention.parts, part_task, &attention);
    threads_run(cpu->threads, tasks, merge_task, &attention);
    return true;
}
