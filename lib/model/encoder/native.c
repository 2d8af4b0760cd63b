#include "graph/arrays.h"
#include "graph/dense.h"
#include "model/layers/activations.h"
#include "model/encoder/family.h"
#include "text/json_fields.h"

#include <stdlib.h>

static const struct family *const families[] = {&bert_family, &distilbert_family, &vit_family,
                                                &resnet_family};

static const struct family *find_family(const struct checkpoint *folder)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (view_is(text_at(folder->metadata, "model_type"), families[i]->model_type))
            return families[i];
    }
    return NULL;
}

clinfer_status native_inspect(const struct checkpoint *folder, bool *takes_images,
                              clinfer_error *error)
{
    const struct family *family = find_family(folder);
    if (family) {
        *takes_images = family->takes_images;
        return CLINFER_OK;
    }
    error_set(error, CLINFER_ERROR_UNSUPPORTED, folder->path,
              "the model_type '%.*s' is not supported as an encoder; bert, distilbert, resnet and "
              "vit are",
              VIEW_FORMAT(text_at(folder->metadata, "model_type")));
    error_hint(error, "an ONNX export of the model may run");
    return CLINFER_ERROR_UNSUPPORTED;
}

void native_begin_block(struct native *native, enum block_kind kind)
{
    if (native->block_count < MAX_BLOCKS)
        native->blocks[native->block_count++].kind = kind;
    else
        SETTINGS_FAIL(&native->config, CLINFER_ERROR_INPUT, "more than the limit of %d layers",
                      MAX_BLOCKS - 2);
}

float *native_values(struct native *native, const char *stem, const char *suffix,
                     struct shape shape)
{
    return fetch_floats(&native->fetcher, fetch_named(&native->fetcher, stem, suffix, shape));
}

static struct tensor add_to_block(struct native *native, struct tensor weight)
{
    native->blocks[native->block_count - 1].weight_bytes += tensor_bytes(&weight);
    return weight;
}

struct tensor native_weight(struct native *native, struct shape shape, const float *values)
{
    return add_to_block(native, tensor_weight(TYPE_F32, shape, values, false));
}

static struct tensor load_weight(struct native *native, const char *stem, const char *suffix,
                                 struct shape shape)
{
    const struct stored_tensor *stored = fetch_named(&native->fetcher, stem, suffix, shape);
    if (stored && stored->type == TYPE_F32)
        return add_to_block(native, fetch_in_place(&native->fetcher, stored));
    return native_weight(native, shape, fetch_floats(&native->fetcher, stored));
}

struct parameter native_parameter(struct native *native, const char *stem, struct shape shape,
                                  bool biased)
{
    /* The first BERT checkpoints keep TensorFlow's names for a norm's parts. */
    bool old = fetch_find(&native->fetcher, stem, "gamma") != NULL;
    struct parameter parameter = {.weight =
                                      load_weight(native, stem, old ? "gamma" : "weight", shape)};
    if (biased)
        parameter.bias = load_weight(native, stem, old ? "beta" : "bias", SHAPE(shape.sizes[0]));
    return parameter;
}

enum activation native_activation(struct native *native, const char *key, const char *fallback)
{
    const char *name = settings_text(&native->config, key, fallback);
    enum activation activation = activation_named(name);
    if (activation == ACTIVATION_NONE)
        SETTINGS_FAIL(&native->config, CLINFER_ERROR_UNSUPPORTED,
                      "the activation %.40s is not supported", name);
    return activation;
}

struct tensor *native_linear(struct graph *graph, struct tensor *x, struct parameter *linear,
                             enum activation activation, struct tensor *residual)
{
    const struct product product = {
        .transpose_b = true,
        .alpha = 1,
        .beta = 1,
        .epilogue = {.bias = tensor_if_any(&linear->bias),
                     .activation = activation,
                     .residual = residual},
    };
    return graph_product(graph, x, &linear->weight, &product);
}

struct tensor *native_pixels(const struct native *native, struct graph *graph)
{
    struct extent size = native->description->preprocess.result;
    return graph_input(graph, TYPE_F32,
                       SHAPE(native->batch->count, CHANNELS, size.height, size.width),
                       native->batch->pixels);
}

/* Tokens or images in the largest batch. */
static size_t most_units(const struct native *native)
{
    const clinfer_encoder_info *info = &native->description->info;
    return info->takes_images ? MAX_BATCH_IMAGES : size_max(BATCH_TOKENS, info->max_tokens);
}

clinfer_status native_load(const struct checkpoint *folder, struct description *description,
                           const struct encoder_batch *batch, struct native **native,
                           clinfer_error *error)
{
    struct native *made = *native = calloc(1, sizeof *made);
    if (!made)
        return FAIL_MEMORY(error, folder->path);
    made->family = find_family(folder);
    made->description = description;
    made->batch = batch;
    made->fetcher = (struct fetcher){
        .checkpoint = folder, .arena = &made->arena, .prefix = made->family->model_type};
    made->config = checkpoint_settings(folder, &made->fetcher.error);
    if (made->family->takes_images &&
        settings_count(&made->config, "num_channels", CHANNELS) != CHANNELS)
        SETTINGS_FAIL(&made->config, CLINFER_ERROR_UNSUPPORTED, "num_channels must be %d",
                      CHANNELS);
    native_begin_block(made, BLOCK_EMBEDDING);
    made->family->load(made);

    size_t rows = most_units(made);
    if (made->words)
        made->looked_up =
            fetch_memory(&made->fetcher, rows, shape_width(&made->words->shape) * sizeof(float));
    if (made->result_tokens)
        rows = made->result_tokens * size_min(rows, MAX_BATCH_TEXTS);
    made->results = fetch_memory(&made->fetcher, rows, description->info.width * sizeof(float));
    return latch_report(&made->fetcher.error, error);
}

void native_free(struct native *native)
{
    if (!native)
        return;
    arena_free(&native->arena);
    free(native);
}

static void build(void *user, const struct batch_shape *shape, struct graph *graph)
{
    (void)shape;
    struct native *native = user;
    graph_output(graph, native->family->build(native, graph), native->results);
}

clinfer_status native_start(struct native *native, struct scheduler *scheduler,
                            clinfer_error *error)
{
    size_t scratch = most_units(native) * native->scratch;
    native->plans =
        (struct plans){.scheduler = scheduler, .build = build, .user = native, .budget = scratch};
    return scheduler_place(scheduler, native->blocks, native->block_count, scratch, error);
}

void native_stop(struct native *native)
{
    if (native)
        plans_clear(&native->plans);
}

static void look_up(struct native *native)
{
    const struct stored_tensor *words = native->words;
    size_t width = shape_width(&words->shape), row_bytes = type_bytes(words->type, width);
    for (size_t i = 0; i < native->batch->count * native->batch->length; i++) {
        float *row = native->looked_up + i * width;
        type_decode(words->type, words->data + (size_t)native->batch->ids[i] * row_bytes, width,
                    row);
        size_t type = (size_t)native->batch->types[i];
        for (size_t column = 0; native->types && column < width; column++)
            row[column] += native->types[type * width + column];
    }
}

static clinfer_status run_once(struct native *native, clinfer_error *error)
{
    const struct batch_shape shape = {.rows = native->batch->count, .span = native->batch->length};
    return plans_run(&native->plans, &shape, shape.rows * size_max(shape.span, 1) * native->scratch,
                     error);
}

clinfer_status native_run(struct native *native, struct features *features, clinfer_error *error)
{
    clinfer_status status = checkpoint_confirm(native->fetcher.checkpoint, CLINFER_OK, error);
    if (status != CLINFER_OK)
        return status;
    if (native->words)
        look_up(native);
    clinfer_error problem; /* the caller's is written only if recovery fails too */
    status = run_once(native, &problem);
    while (is_device_failure(status)) {
        plans_clear(&native->plans);
        status = scheduler_recover(native->plans.scheduler, &problem);
        if (status != CLINFER_OK)
            break;
        status = run_once(native, &problem);
    }
    if (status != CLINFER_OK && error)
        *error = problem;
    *features = (struct features){native->results, native->result_tokens ? native->result_tokens
                                                                         : native->batch->length};
    return checkpoint_confirm(native->fetcher.checkpoint, status, error);
}
