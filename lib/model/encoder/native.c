#include "graph/arrays.h"
#include "graph/dense.h"
#include "model/encoder/family.h"
#include "text/json_fields.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_BYTES 200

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

void *native_allocate(struct native *native, size_t count, size_t size)
{
    void *memory = native_failed(native) ? NULL : arena_allocate(&native->arena, count, size);
    if (!memory)
        SETTINGS_FAIL(&native->config, CLINFER_ERROR_MEMORY, "out of memory");
    return memory;
}

void native_begin_block(struct native *native, enum block_kind kind)
{
    if (native->block_count < MAX_BLOCKS)
        native->blocks[native->block_count++].kind = kind;
    else
        SETTINGS_FAIL(&native->config, CLINFER_ERROR_INPUT, "more than the limit of %d layers",
                      MAX_BLOCKS - 2);
}

const struct stored_tensor *native_find(const struct native *native, const char *stem,
                                        const char *suffix)
{
    char name[NAME_BYTES];
    const char *prefix = native->family->model_type;
    snprintf(name, sizeof name, "%s.%s.%s", prefix, stem, suffix);
    const struct stored_tensor *found = checkpoint_find(native->finder.checkpoint, name);
    return found ? found : checkpoint_find(native->finder.checkpoint, name + strlen(prefix) + 1);
}

const struct stored_tensor *native_require(struct native *native, const char *stem,
                                           const char *suffix, struct shape shape)
{
    const struct stored_tensor *found = native_find(native, stem, suffix);
    if (!found && !native_failed(native))
        error_set(&native->finder.error, CLINFER_ERROR_INPUT, native->finder.checkpoint->path,
                  "tensor %s.%s is missing", stem, suffix);
    return finder_check(&native->finder, found, shape);
}

float *native_values(struct native *native, const char *stem, const char *suffix,
                     struct shape shape)
{
    const struct stored_tensor *stored = native_require(native, stem, suffix, shape);
    float *values = stored ? native_allocate(native, shape_count(&shape), sizeof *values) : NULL;
    if (values) {
        type_decode(stored->type, stored->data, shape_count(&shape), values);
        file_release_pages(stored->data, type_bytes(stored->type, shape_count(&shape)));
    }
    return values;
}

struct tensor native_weight(struct native *native, struct shape shape, const float *values)
{
    struct tensor weight = tensor_weight(TYPE_F32, shape, values, false);
    native->blocks[native->block_count - 1].weight_bytes += tensor_bytes(&weight);
    return weight;
}

static struct tensor load_weight(struct native *native, const char *stem, const char *suffix,
                                 struct shape shape)
{
    const struct stored_tensor *stored = native_require(native, stem, suffix, shape);
    if (!stored || stored->type != TYPE_F32)
        return native_weight(native, shape, native_values(native, stem, suffix, shape));
    struct tensor weight = native_weight(native, shape, NULL);
    weight.data = stored->data;
    weight.mapped = true;
    return weight;
}

struct parameter native_parameter(struct native *native, const char *stem, struct shape shape,
                                  bool biased)
{
    /* The first BERT checkpoints keep TensorFlow's names for a norm's parts. */
    bool old = native_find(native, stem, "gamma") != NULL;
    struct parameter parameter = {.weight =
                                      load_weight(native, stem, old ? "gamma" : "weight", shape)};
    if (biased)
        parameter.bias = load_weight(native, stem, old ? "beta" : "bias", SHAPE(shape.sizes[0]));
    return parameter;
}

enum activation native_activation(struct native *native, const char *key, const char *fallback)
{
    static const struct {
        const char *name;
        enum activation activation;
    } known[] = {
        {"gelu", ACTIVATION_GELU},
        {"gelu_new", ACTIVATION_GELU_TANH},
        {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
        {"relu", ACTIVATION_RELU},
        {"silu", ACTIVATION_SILU},
        {"swish", ACTIVATION_SILU},
    };
    const char *name = settings_text(&native->config, key, fallback);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i].name) == 0)
            return known[i].activation;
    }
    SETTINGS_FAIL(&native->config, CLINFER_ERROR_UNSUPPORTED,
                  "the activation %.40s is not supported", name);
    return ACTIVATION_NONE;
}

struct tensor *native_linear(struct graph *graph, struct tensor *x, struct parameter *linear,
                             enum activation activation, struct tensor *residual)
{
    const struct product product = {
        .transpose_b = true,
        .alpha = 1,
        .beta = 1,
        .epilogue = {.bias = tensor_exists(&linear->bias) ? &linear->bias : NULL,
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
    made->finder.checkpoint = folder;
    made->config = (struct settings){
        .object = folder->metadata, .source = folder->path, .error = &made->finder.error};
    if (made->family->takes_images &&
        settings_count(&made->config, "num_channels", CHANNELS) != CHANNELS)
        SETTINGS_FAIL(&made->config, CLINFER_ERROR_UNSUPPORTED, "num_channels must be %d",
                      CHANNELS);
    native_begin_block(made, BLOCK_EMBEDDING);
    made->family->load(made);

    size_t rows = most_units(made);
    if (made->words)
        made->looked_up =
            native_allocate(made, rows, shape_width(&made->words->shape) * sizeof(float));
    if (made->result_tokens)
        rows = made->result_tokens * size_min(rows, MAX_BATCH_TEXTS);
    made->results = native_allocate(made, rows, description->info.width * sizeof(float));
    if (native_failed(made) && error)
        *error = made->finder.error;
    return made->finder.error.status;
}

void native_free(struct native *native)
{
    if (!native)
        return;
    arena_free(&native->arena);
    free(native);
}

clinfer_status native_start(struct native *native, struct scheduler *scheduler,
                            clinfer_error *error)
{
    native->scheduler = scheduler;
    return scheduler_place(scheduler, native->blocks, native->block_count,
                           most_units(native) * native->scratch, error);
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
    for (size_t i = 0; i < native->batch->count * native->batch->length; i++)
        type_decode(words->type, words->data + (size_t)native->batch->ids[i] * row_bytes, width,
                    native->looked_up + i * width);
}

static clinfer_status run_once(struct native *native, clinfer_error *error)
{
    const struct batch_shape shape = {.rows = native->batch->count, .span = native->batch->length};
    struct plan *plan = plans_find(&native->plans, &shape);
    if (!plan) {
        size_t bytes = shape.rows * size_max(shape.span, 1) * native->scratch;
        plans_make_room(&native->plans, bytes, most_units(native) * native->scratch);
        struct graph graph = {0};
        graph_output(&graph, native->family->build(native, &graph), native->results);
        clinfer_status status = plan_create(native->scheduler, &graph, &plan, error);
        if (status != CLINFER_OK)
            return status;
        plans_add(&native->plans, plan, &shape, bytes);
    }
    return plan_run(plan, error);
}

clinfer_status native_run(struct native *native, struct features *features, clinfer_error *error)
{
    if (native->words)
        look_up(native);
    clinfer_error problem; /* the caller's is written only if recovery fails too */
    clinfer_status status = run_once(native, &problem);
    while (status == CLINFER_ERROR_DEVICE || status == CLINFER_ERROR_DEVICE_FULL) {
        plans_clear(&native->plans);
        status = scheduler_recover(native->scheduler, &problem);
        if (status != CLINFER_OK)
            break;
        status = run_once(native, &problem);
    }
    if (status != CLINFER_OK && error)
        *error = problem;
    *features = (struct features){native->results, native->result_tokens ? native->result_tokens
                                                                         : native->batch->length};
    return status;
}
