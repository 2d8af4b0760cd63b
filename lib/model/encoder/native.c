#include "base/text.h"
#include "model/encoder/family.h"
#include "model/layers/activations.h"
#include "runtime/executor.h"

#include <stdlib.h>

static const struct family *const families[] = {&bert_family,   &distilbert_family, &roberta_family,
                                                &mpnet_family,  &bart_family,       &vit_family,
                                                &dinov2_family, &resnet_family,     &timm_family};

static const struct family *find_family(const struct checkpoint *folder)
{
    const char *type = description_model_type(folder->metadata);
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (text_find_word(families[i]->model_types, type, strlen(type)) >= 0)
            return families[i];
    }
    return NULL;
}

clinfer_status native_inspect(const struct checkpoint *folder, bool *takes_images,
                              clinfer_error *error)
{
    const struct family *family = find_family(folder);
    const char *class =
        json_string_value(json_array_get(json_object_get(folder->metadata, "architectures"), 0));
    if (class && text_ends(class, "ForConditionalGeneration"))
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, folder->path,
                    "a %.80s writes text, and is not supported as an encoder", class);
    if (family) {
        *takes_images = family->takes_images;
        return CLINFER_OK;
    }
    struct bytes known = {0};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        bytes_printf(&known, " %s", families[i]->model_types);
    error_set(error, CLINFER_ERROR_UNSUPPORTED, folder->path,
              "the model_type '%.80s' is not supported as an encoder; these are:%s",
              description_model_type(folder->metadata), view_of_bytes(&known).data);
    bytes_free(&known);
    error_hint(error, "an ONNX export of the model may run");
    return CLINFER_ERROR_UNSUPPORTED;
}

enum activation native_activation(struct native *native, const char *key, const char *fallback)
{
    const char *name = settings_text(&native->settings, key, fallback);
    enum activation activation = activation_named(name);
    if (activation == ACTIVATION_NONE)
        SETTINGS_FAIL(&native->settings, CLINFER_ERROR_UNSUPPORTED,
                      "the activation %.40s is not supported", name);
    return activation;
}

void native_load_classifier(struct native *native, size_t width)
{
    bool answers = native->description->task == CLINFER_ENCODER_ANSWER;
    const struct naming for_tokens = {
        .needs_biases = true, .parts = {[PART_HEAD] = {answers ? "qa_outputs" : "classifier"}}};
    clinfer_encoder_info *info = &native->description->info;
    const struct naming *usual = native->loader.naming;
    if (native->description->pooling == POOLING_NONE)
        native->loader.naming = &for_tokens;
    if (info->labels)
        load_matrix(&native->loader, PART_HEAD, info->width, width, true);
    else
        info->width = width;
    native->loader.naming = usual;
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
    made->config.architecture = &made->family->architecture;
    made->loader = (struct loader){.checkpoint = folder,
                                   .arena = &made->arena,
                                   .weights = &made->weights,
                                   .naming = made->config.architecture->folder_naming};
    made->settings = checkpoint_settings(folder, &made->loader.error);
    if (made->family->takes_images &&
        settings_count(&made->settings, "num_channels", CHANNELS) != CHANNELS)
        SETTINGS_FAIL(&made->settings, CLINFER_ERROR_UNSUPPORTED, "num_channels must be %d",
                      CHANNELS);
    loader_begin_block(&made->loader, BLOCK_EMBEDDING);
    made->family->load(made);

    size_t rows = most_units(made);
    if (made->words)
        made->looked_up =
            loader_allocate(&made->loader, rows, shape_width(&made->words->shape) * sizeof(float));
    if (made->result_tokens)
        rows = made->result_tokens * size_min(rows, MAX_BATCH_TEXTS);
    made->results = loader_allocate(&made->loader, rows, description->info.width * sizeof(float));
    return loader_finish(&made->loader, error);
}

void native_free(struct native *native)
{
    if (!native)
        return;
    weights_free(&native->weights);
    arena_free(&native->arena);
    free(native);
}

static void build(struct job *job, struct graph *graph)
{
    struct native *native = job->user;
    struct pass pass = {
        .graph = graph, .config = &native->config, .blocks = native->weights.blocks};
    struct tensor *x = native->family->build(native, &pass);
    if (native->description->info.labels)
        x = MATMUL(&pass, x, .linear = {pass_linear(&pass, PART_HEAD)});
    graph_output(graph, x, native->results);
    graph_give_role(graph, OP_MATMUL, "gemm");
}

clinfer_status native_start(struct native *native, struct scheduler *scheduler,
                            clinfer_error *error)
{
    size_t scratch = most_units(native) * native->scratch;
    native->scheduler = scheduler;
    return weights_place(&native->weights, scheduler, scratch, error);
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

static clinfer_status run_batch(void *user, clinfer_error *error)
{
    struct native *native = user;
    const size_t key[] = {native->batch->count, native->batch->length};
    struct job job = {.build = build, .user = native, .key = key, .key_size = sizeof key};
    return executor_run(native->scheduler, &job, error);
}

clinfer_status native_run(struct native *native, struct features *features, clinfer_error *error)
{
    clinfer_status status = checkpoint_confirm(native->loader.checkpoint, CLINFER_OK, error);
    if (status != CLINFER_OK)
        return status;
    if (native->words)
        look_up(native);
    status = executor_attempt(native->scheduler, run_batch, native, error);
    *features = (struct features){native->results, native->result_tokens ? native->result_tokens
                                                                         : native->batch->length};
    return checkpoint_confirm(native->loader.checkpoint, status, error);
}
