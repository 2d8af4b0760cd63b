#include "model/layers/relative.h"

#include "graph/graph.h"

#include <math.h>

#define MAX_DISTANCE 65536

/* In fp32, as the models were trained, since some distances lie on an edge. */
static size_t bucket_of(size_t distance, size_t buckets, size_t furthest)
{
    size_t exact = buckets / 2;
    if (distance < exact)
        return distance;
    float part =
        logf((float)distance / (float)exact) / (float)log((double)furthest / (double)exact);
    return size_min(exact + (size_t)(part * (float)(buckets - exact)), buckets - 1);
}

/* The table is [heads, 1, key - query + relative_distance]. */
void load_relative_bias(struct loader *loader, const struct config *config)
{
    size_t buckets = config->relative_buckets, furthest = config->relative_distance;
    size_t heads = config->heads, width = 2 * furthest + 1;
    if (buckets < 4 || furthest <= buckets / 2 || furthest > MAX_DISTANCE)
        LATCH(&loader->error, CLINFER_ERROR_INPUT, loader->checkpoint->path,
              "%zu buckets cannot hold relative positions of up to %zu", buckets, furthest);
    const float *stored =
        loader_values(loader, PART_RELATIVE_BIAS, "weight", SHAPE(buckets, heads));
    float *table = loader_allocate(loader, heads, width * sizeof *table);
    if (!stored || !table)
        return;
    bool both_ways = config->architecture->mixer == MIXER_BIDIRECTIONAL;
    size_t each_way = both_ways ? buckets / 2 : buckets;
    for (size_t at = 0; at < width; at++) {
        size_t bucket = at <= furthest ? bucket_of(furthest - at, each_way, furthest)
                        : both_ways    ? each_way + bucket_of(at - furthest, each_way, furthest)
                                       : 0;
        for (size_t head = 0; head < heads; head++)
            table[head * width + at] = stored[bucket * heads + head];
    }
    loader_keep_floats(loader, PART_RELATIVE_BIAS, SHAPE(heads, 1, width), table);
}

static struct tensor *count_from(struct graph *graph, size_t first, struct shape shape)
{
    size_t count = shape_count(&shape);
    float *numbers = graph_allocate(graph, count, sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = (float)(first + i);
    return numbers ? graph_constant(graph, TYPE_F32, shape, numbers) : NULL;
}

struct tensor *relative_bias(const struct pass *pass)
{
    struct graph *graph = pass->graph;
    struct tensor *table = pass_weight(pass, PART_RELATIVE_BIAS);
    if (!table)
        return NULL;
    bool causal = pass->config->architecture->mixer == MIXER_CAUSAL;
    size_t span = causal ? pass->paged[CACHE_FULL].parts[0].span : pass->span;
    size_t furthest = pass->config->relative_distance;
    struct tensor *queries = causal ? graph_narrow(graph, pass->batch, 1, BATCH_POSITION, 1)
                                    : count_from(graph, 0, SHAPE(span, 1));
    struct tensor *places =
        graph_binary(graph, FUNCTION_SUBTRACT, count_from(graph, furthest, SHAPE(span)), queries);
    places = graph_clip(graph, places, graph_scalar(graph, 0),
                        graph_scalar(graph, (float)(2 * furthest)));
    /* [heads, 1, queries, span] */
    struct tensor *bias = graph_take(graph, table, graph_convert(graph, places, TYPE_I32), 2);
    return causal ? graph_transpose(graph, bias, (size_t[]){2, 0, 1, 3})
                  : graph_reshape(graph, bias, SHAPE(1, pass->config->heads, span, span));
}
