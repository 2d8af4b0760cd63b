/* Runs a vision tower. Each stage is a job whose weights are uploaded for it alone, and the patches
 * wait on the host in between. Beside a tower's arithmetic those transfers cost little. */
#include "graph/graph.h"
#include "model/vision/family.h"
#include "runtime/executor.h"

#include <math.h>
#include <stdlib.h>

#define PIECE 256 /* a whole number of blocks in every type */

struct encoding {
    const struct vision *vision;
    struct scheduler *scheduler;
    struct weights weights; /* a copy */
    struct area patches;
    size_t count, values; /* of patches, and in each */
    float *pixels, *x, *rope;
    struct batch_row *rows;
    /* The stage that is running. */
    size_t block;
    float *result;
};

void vision_add_row(const struct vision *vision, size_t index, float weight, float *row)
{
    const struct stored_tensor *table = vision->positions;
    size_t width = vision->config.width;
    for (size_t start = 0; weight != 0 && start < width; start += PIECE) {
        float values[PIECE];
        size_t count = size_min(PIECE, width - start);
        type_decode(table->type, table->data + type_bytes(table->type, index * width + start),
                    count, values);
        for (size_t i = 0; i < count; i++)
            row[start + i] += weight * values[i];
    }
}

void vision_add_stretched(const struct vision *vision, struct area patches, struct point at,
                          float *row)
{
    size_t last = vision->side - 1;
    double x = (double)(at.x * last) / (double)size_max(patches.width - 1, 1);
    double y = (double)(at.y * last) / (double)size_max(patches.height - 1, 1);
    for (size_t down = (size_t)y; down <= size_min((size_t)y + 1, last); down++)
        for (size_t across = (size_t)x; across <= size_min((size_t)x + 1, last); across++)
            vision_add_row(vision, down * vision->side + across,
                           (float)((1 - fabs(y - (double)down)) * (1 - fabs(x - (double)across))),
                           row);
}

struct tensor *vision_pool(const struct vision *vision, struct graph *graph, struct tensor *x)
{
    size_t each = vision->merge * vision->merge, tokens = x ? tensor_rows(x) / each : 0;
    x = graph_reshape(graph, x, SHAPE(tokens, each, vision->config.width));
    return graph_reduce(graph, REDUCE_MEAN, x, 1U << 1, false);
}

clinfer_status vision_measure(const struct vision *vision, struct area size, struct area *grid,
                              clinfer_error *error)
{
    *grid = vision->family->measure(vision, (double)size.width, (double)size.height);
    size_t longest = size_max(grid->width, grid->height) * vision->merge;
    if (longest && (!vision->longest_side || longest <= vision->longest_side))
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, "picture",
              "%zu by %zu pixels is too narrow for this model", size.width, size.height);
    error_hint(error, "crop it, or add a margin");
    return CLINFER_ERROR_INPUT;
}

/* The patches of a token lie together. Attention does not mind their order. */
static struct point place_of(const struct encoding *encoding, size_t patch)
{
    size_t merge = encoding->vision->merge, across = encoding->patches.width / merge;
    size_t token = patch / (merge * merge);
    return (struct point){token % across * merge + patch % merge,
                          token / across * merge + patch / merge % merge};
}

static void cut_patch(const struct encoding *encoding, const uint8_t *pixels, struct point at,
                      float *values)
{
    const struct vision *vision = encoding->vision;
    size_t side = vision->patch, stride = encoding->patches.width * side;
    for (size_t i = 0; i < side * side; i++) {
        const uint8_t *pixel =
            pixels + ((at.y * side + i / side) * stride + at.x * side + i % side) * CHANNELS;
        for (size_t channel = 0; channel < CHANNELS; channel++)
            values[vision->channels_last ? i * CHANNELS + channel : channel * side * side + i] =
                ((float)pixel[channel] / UINT8_MAX - vision->mean[channel]) /
                vision->spread[channel];
    }
}

/* Half of a head's pairs turn by one axis, and half by the other. */
static void prepare(struct encoding *encoding, const uint8_t *pixels)
{
    const struct vision *vision = encoding->vision;
    size_t pairs = vision->rope_base > 0 ? vision->config.head_size / 4 : 0;
    struct rope axis;
    rope_start(&axis, pairs, vision->rope_base);
    for (size_t patch = 0; patch < encoding->count; patch++) {
        struct point at = place_of(encoding, patch);
        cut_patch(encoding, pixels, at, encoding->pixels + patch * encoding->values);
        vision->family->add_position(vision, encoding->patches, at,
                                     encoding->x + patch * vision->config.width);
        encoding->rows[patch].position = (int32_t)patch;
        for (size_t i = 0; i < pairs; i++) {
            float *turn = encoding->rope + (patch * 2 * pairs + i) * 2;
            rope_fill_pair(&axis, i, vision->x_turns_first ? at.x : at.y, turn);
            rope_fill_pair(&axis, i, vision->x_turns_first ? at.y : at.x, turn + 2 * pairs);
        }
    }
}

static struct tensor *build_stem(const struct encoding *encoding, const struct pass *pass,
                                 struct tensor *positions)
{
    struct tensor *x = graph_input(pass->graph, TYPE_F32, SHAPE(encoding->count, encoding->values),
                                   encoding->pixels);
    if (encoding->vision->family->stem)
        return encoding->vision->family->stem(pass, x, positions);
    return MATMUL(pass, x, .linear = {pass_linear(pass, PART_STEM)}, .residual = positions);
}

static struct tensor *build_layer(const struct encoding *encoding, struct pass *pass,
                                  struct tensor *x)
{
    struct graph *graph = pass->graph;
    if (encoding->vision->rope_base > 0) {
        pass->rope = graph_input(graph, TYPE_F32, SHAPE(pass->span, pass->config->head_size / 2, 2),
                                 encoding->rope);
        pass->batch =
            graph_input(graph, TYPE_I32, SHAPE(pass->span, BATCH_COLUMNS), encoding->rows);
    }
    graph->block--;
    return layer_finish(pass, layer_mix(pass, encoding->block - 1, x));
}

/* An upper estimate of what the stage takes on a device. */
static size_t stage_bytes(const struct encoding *encoding)
{
    const struct config *config = &encoding->vision->config;
    struct weights own = {.blocks = encoding->weights.blocks + encoding->block, .count = 1};
    size_t bytes = 0, inner = config->feed_width * (config->architecture->plain_feed ? 1 : 3);
    weights_count_values(&own, &bytes);
    return bytes + encoding->count * sizeof(float) *
                       (5 * config->width + size_max(inner, encoding->values));
}

static void build(struct job *job, struct graph *graph)
{
    struct encoding *encoding = job->user;
    const struct vision *vision = encoding->vision;
    struct pass pass = {.graph = graph,
                        .config = &vision->config,
                        .blocks = encoding->weights.blocks,
                        .span = encoding->count,
                        .output_rows = encoding->count};
    graph->block = encoding->block;
    struct tensor *x =
        graph_input(graph, TYPE_F32, SHAPE(encoding->count, vision->config.width), encoding->x);
    x = encoding->block == 0                       ? build_stem(encoding, &pass, x)
        : encoding->block <= vision->config.layers ? build_layer(encoding, &pass, x)
                                                   : vision->family->head(vision, &pass, x);
    graph_output(graph, x, encoding->result);
    size_t block =
        scheduler_guest_block(encoding->scheduler, stage_bytes(encoding), "the vision tower");
    for (size_t i = 0; i < graph->node_count; i++)
        graph->nodes[i].block = block;
}

/* Forgetting the weights frees the plan too, so no key is ever found again. */
static clinfer_status attempt_stage(void *user, clinfer_error *error)
{
    struct encoding *encoding = user;
    struct job job = {.build = build,
                      .user = encoding,
                      .key = &encoding->block,
                      .key_size = sizeof encoding->block,
                      .recurs_by_chance = true};
    clinfer_status status = executor_run(encoding->scheduler, &job, error);
    struct parameter *parts = encoding->weights.blocks[encoding->block].parts;
    for (struct parameter *part = parts; part < parts + PART_COUNT; part++) {
        struct tensor *tensors[] = {&part->weight, &part->bias, &part->order};
        for (size_t i = 0; i < COUNT_OF(tensors); i++)
            if (tensor_exists(tensors[i]))
                executor_forget(encoding->scheduler, tensors[i]);
    }
    return status;
}

static clinfer_status run_stage(struct encoding *encoding, size_t block, float *result,
                                clinfer_error *error)
{
    encoding->block = block;
    encoding->result = result;
    return executor_attempt(encoding->scheduler, attempt_stage, encoding, error);
}

/* A stage's input stays intact, so that it can be repeated after a fault. */
static clinfer_status run_stages(struct encoding *encoding, float *spare, float *features,
                                 size_t feature_values, clinfer_error *error)
{
    const struct vision *vision = encoding->vision;
    size_t head = vision->config.layers + 1;
    clinfer_status status = CLINFER_OK;
    for (size_t block = 0; block < head && status == CLINFER_OK; block++) {
        status = run_stage(encoding, block, spare, error);
        spare = encoding->x;
        encoding->x = encoding->result;
        for (size_t i = 1; i <= vision->deepstack_count && status == CLINFER_OK; i++)
            if (vision->deepstack[i - 1] + 1 == block)
                status = run_stage(encoding, head + i, features + i * feature_values, error);
    }
    return status == CLINFER_OK ? run_stage(encoding, head, features, error) : status;
}

clinfer_status vision_encode(const struct vision *vision, struct scheduler *scheduler,
                             const uint8_t *pixels, struct area grid, float **features,
                             clinfer_error *error)
{
    struct encoding encoding = {
        .vision = vision,
        .scheduler = scheduler,
        .patches = {grid.width * vision->merge, grid.height * vision->merge},
        .values = CHANNELS * vision->patch * vision->patch,
    };
    size_t count = encoding.count = encoding.patches.width * encoding.patches.height;
    size_t width = vision->config.width, values = grid.width * grid.height * vision->text_width;
    struct arena arena = {0};
    encoding.pixels = arena_allocate(&arena, count, encoding.values * sizeof(float));
    encoding.x = arena_allocate(&arena, 2 * count, width * sizeof(float));
    encoding.rope = arena_allocate(&arena, count, vision->config.head_size * sizeof(float));
    encoding.rows = arena_allocate(&arena, count, sizeof *encoding.rows);
    *features = calloc(1 + vision->deepstack_count, values * sizeof(float));
    clinfer_status status = encoding.pixels && encoding.x && encoding.rope && encoding.rows &&
                                    *features && weights_copy(&vision->weights, &encoding.weights)
                                ? checkpoint_confirm(vision->checkpoint, CLINFER_OK, error)
                                : FAIL_MEMORY(error, "picture");
    if (status == CLINFER_OK) {
        prepare(&encoding, pixels);
        status = run_stages(&encoding, encoding.x + count * width, *features, values, error);
        status = checkpoint_confirm(vision->checkpoint, status, error);
    }
    weights_free(&encoding.weights);
    arena_free(&arena);
    if (status != CLINFER_OK) {
        free(*features);
        *features = NULL;
    }
    return status;
}
