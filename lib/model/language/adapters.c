/* Gives a loaded model's matrices the pairs of a LoRA adapter. They stay apart from the weights,
 * which may be mapped or quantised, and several adapters make one pair of their ranks together. */
#include "base/text.h"
#include "format/adapter.h"
#include "format/array.h"
#include "model/language/loaded.h"
#include "model/layers/loader.h"

#include <math.h>
#include <stdio.h>

#define MAX_LORA_RANK 16384
#define WRONG_MODEL "it was probably made for another model"

struct fitting {
    struct model *model;
    struct adapter adapter;
    struct loader loader; /* finds the adapter's tensors, and allocates for the model */
    float scale;
};

static const struct stored_tensor *find_a(struct fitting *fitting, enum part part)
{
    return loader_find(&fitting->loader, part, fitting->adapter.a_suffix);
}

/* Whether it is a whole projection, which a file may or may not join with its neighbours. */
static bool is_whole(const struct parameter *matrix, enum part part)
{
    const struct origin *own = &matrix->origin;
    return own->part == PART_JOINED_QKV || own->part == PART_JOINED_GATE_UP ||
           (own->part == part && own->rows == own->range.count);
}

/* Where the rows of a matrix are among the adapter's. */
static struct origin source_of(struct fitting *fitting, const struct parameter *parts,
                               enum part part, const struct parameter *matrix)
{
    const struct config *config = &fitting->model->config;
    size_t rows = shape_from_end(&matrix->weight.shape, 1);
    if (matrix->weight.shape.rank == 2 && part != PART_HEAD && !is_whole(matrix, part))
        return matrix->origin;
    bool attends = part >= PART_QUERY && part <= PART_VALUE;
    enum part first = attends ? PART_QUERY : PART_GATE;
    enum part joined = attends ? PART_JOINED_QKV : PART_JOINED_GATE_UP;
    const struct stored_tensor *a =
        attends || part == PART_GATE || part == PART_UP ? find_a(fitting, joined) : NULL;
    /* GGUF gives the joined matrix the name of its second half. */
    if (!a || (a == find_a(fitting, PART_UP) && !config->architecture->joined_gate_up))
        return (struct origin){part, rows, rows_from(0, rows)};
    size_t groups = attends && fitting->loader.naming->grouped_qkv ? config->key_heads : 1;
    struct origin source = {joined, 0, {.count = rows, .run = rows / groups}};
    for (enum part other = first; other < joined; other++) {
        source.range.first += other < part ? parts[other].origin.range.count / groups : 0;
        source.rows += parts[other].origin.range.count;
    }
    source.range.stride = source.rows / groups;
    return source;
}

static bool formats_differ(const struct fitting *fitting)
{
    return fitting->model->checkpoint.format != fitting->adapter.checkpoint.format;
}

/* llama.cpp's converter rearranges the matrices of other mixers in ways that we do not undo. */
static bool can_adapt(const struct fitting *fitting, enum part part, const struct parameter *matrix)
{
    if (!tensor_exists(&matrix->weight) || (part >= PART_EMBEDDING && part != PART_HEAD))
        return false;
    if (matrix->weight.shape.rank == 3)
        return part >= PART_EXPERT_GATE && part <= PART_EXPERT_DOWN;
    enum part stored = matrix->origin.part;
    return matrix->origin.rows &&
           (!formats_differ(fitting) || (stored >= PART_QUERY && stored <= PART_JOINED_QKV) ||
            stored == PART_ATTENTION_OUTPUT || stored >= PART_FEED_NORM);
}

/* The converter also makes neighbours of the values that RoPE turns together. */
static size_t source_row(const struct fitting *fitting, enum part part,
                         const struct parameter *matrix, size_t row)
{
    const struct config *config = &fitting->model->config;
    /* It treats every Mamba-2 hybrid as Granite, even one without RoPE. */
    bool permutes = config->architecture->adjacent_rope_in_gguf ||
                    config->architecture->recurrent_mixer == MIXER_STATE_SPACE;
    if ((part != PART_QUERY && part != PART_KEY) || !permutes || !formats_differ(fitting) ||
        !is_whole(matrix, part))
        return row;
    size_t within = row % config->head_size, half = config->head_size / 2;
    return row - within +
           (fitting->model->checkpoint.format == FORMAT_GGUF ? within / 2 + within % 2 * half
                                                             : within % half * 2 + within / half);
}

static const struct stored_tensor *require(struct fitting *fitting, enum part part,
                                           const char *suffix, struct shape shape)
{
    struct loader *loader = &fitting->loader;
    const struct stored_tensor *tensor = loader_find(loader, part, suffix);
    if (tensor && !shape_equal(&tensor->shape, &shape))
        LATCH(&loader->error, CLINFER_ERROR_INPUT, tensor->file,
              "tensor %.200s has the shape %s, but the model calls for %s; " WRONG_MODEL,
              tensor->name, shape_text(&tensor->shape).text, shape_text(&shape).text);
    return loader_require(loader, part, suffix, shape);
}

/* Of `like`'s rank, with other last sizes. */
static struct shape matrices_like(struct shape like, size_t rows, size_t width)
{
    like.sizes[like.rank - 2] = rows;
    like.sizes[like.rank - 1] = width;
    return like;
}

static size_t rank_of(const struct tensor *a)
{
    return tensor_exists(a) ? shape_from_end(&a->shape, 1) : 0;
}

/* Makes room for `more` at the end of the pair's rank. */
static void widen(struct loader *loader, struct parameter *matrix, size_t more)
{
    struct shape shape = matrix->weight.shape;
    size_t width = shape_width(&shape), rows = shape_from_end(&shape, 1);
    size_t count = shape_rows(&shape) / rows, old = rank_of(&matrix->lora_a), rank = old + more;
    float *a = loader_allocate(loader, count * rank, width * sizeof *a);
    float *b = loader_allocate(loader, count * rank, rows * sizeof *b);
    if (!a || !b)
        return;
    const float *old_a = matrix->lora_a.data, *old_b = matrix->lora_b.data;
    for (size_t i = 0; old && i < count; i++)
        memcpy(a + i * rank * width, old_a + i * old * width, old * width * sizeof *a);
    for (size_t row = 0; old && row < count * rows; row++)
        memcpy(b + row * rank, old_b + row * old, old * sizeof *b);
    if (old) {
        memory_discard(old_a, tensor_bytes(&matrix->lora_a));
        memory_discard(old_b, tensor_bytes(&matrix->lora_b));
    }
    matrix->lora_a = tensor_weight(TYPE_F32, matrices_like(shape, rank, width), a, false);
    matrix->lora_b = tensor_weight(TYPE_F32, matrices_like(shape, rows, rank), b, false);
}

static void read_row(struct fitting *fitting, const struct stored_tensor *tensor, size_t row,
                     float scale, float *out)
{
    size_t width = shape_width(&tensor->shape);
    type_decode(tensor->type, tensor->data + row * type_bytes(tensor->type, width), width, out);
    for (size_t i = 0; i < width; i++) {
        out[i] *= scale;
        if (!isfinite(out[i]))
            LATCH(&fitting->loader.error, CLINFER_ERROR_INPUT, tensor->file,
                  "tensor %.200s, once scaled, holds a value that is not finite", tensor->name);
    }
}

/* A matrix of the model, and where in its pair the adapter's goes. */
struct target {
    struct parameter *matrix;
    enum part part;
    struct shape shape; /* of the matrices that one tensor of the adapter is for */
    size_t expert, first_rank;
};

static void fill(struct fitting *fitting, struct target target, struct origin source)
{
    const struct adapter *adapter = &fitting->adapter;
    const struct stored_tensor *a = find_a(fitting, source.part);
    if (!a)
        return;
    size_t rank = size_max(shape_from_end(&a->shape, 1), 1), width = shape_width(&target.shape);
    require(fitting, source.part, adapter->a_suffix, matrices_like(target.shape, rank, width));
    const struct stored_tensor *b = require(fitting, source.part, adapter->b_suffix,
                                            matrices_like(target.shape, source.rows, rank));
    if (loader_failed(&fitting->loader))
        return;
    float scale = fitting->scale * adapter_scale(adapter, a, rank);
    float *to_a = (float *)target.matrix->lora_a.data, *to_b = (float *)target.matrix->lora_b.data;
    size_t whole_rank = rank_of(&target.matrix->lora_a), rows = source.range.count;
    for (size_t i = 0; i < shape_rows(&target.shape) / rows; i++) {
        size_t expert = target.expert + i;
        for (size_t row = 0; row < rank; row++)
            read_row(fitting, a, i * rank + row, 1,
                     to_a + (expert * whole_rank + target.first_rank + row) * width);
        for (size_t row = 0; row < rows; row++) {
            size_t stored =
                row_in_range(source.range, source_row(fitting, target.part, target.matrix, row));
            read_row(fitting, b, i * source.rows + stored, scale,
                     to_b + (expert * rows + row) * whole_rank + target.first_rank);
        }
    }
}

static void adapt_matrix(struct fitting *fitting, const struct parameter *parts, enum part part,
                         struct parameter *matrix)
{
    struct loader *loader = &fitting->loader;
    struct shape shape = matrix->weight.shape;
    size_t rows = shape_from_end(&shape, 1), scope_end = strlen(loader->scope), rank = 0;
    struct origin source = source_of(fitting, parts, part, matrix);
    bool apart = shape.rank == 3 && loader->naming->experts; /* each expert has its own tensors */
    struct target target = {matrix, part, apart ? SHAPE(rows, shape_width(&shape)) : shape,
                            .first_rank = rank_of(&matrix->lora_a)};
    /* The first round finds the largest rank. */
    for (int round = 0; round < 2; round++) {
        for (target.expert = 0; target.expert < (apart ? shape.sizes[0] : 1); target.expert++) {
            if (apart)
                snprintf(loader->scope + scope_end, sizeof loader->scope - scope_end, "%s%zu.",
                         loader->naming->experts, target.expert);
            const struct stored_tensor *a = find_a(fitting, source.part);
            rank = a ? size_max(rank, size_max(shape_from_end(&a->shape, 1), 1)) : rank;
            if (round)
                fill(fitting, target, source);
        }
        if (rank > MAX_LORA_RANK)
            LATCH(&loader->error, CLINFER_ERROR_UNSUPPORTED, loader->checkpoint->path,
                  "its rank is %zu; the limit is %d", rank, MAX_LORA_RANK);
        if (rank && !round)
            widen(loader, matrix, rank);
    }
    loader->scope[scope_end] = '\0';
}

static void adapt_blocks(struct fitting *fitting)
{
    struct loader *loader = &fitting->loader;
    const struct weights *weights = &fitting->model->weights;
    for (size_t index = 0, layer = 0; index < weights->count; index++) {
        struct block_weights *block = &weights->blocks[index];
        if (block->kind == BLOCK_LAYER)
            snprintf(loader->scope, sizeof loader->scope, "%s%zu.", loader->naming->layers,
                     layer++);
        for (enum part part = 0; part < PART_COUNT; part++) {
            struct parameter *matrix = &block->parts[part];
            /* Only products use a pair, so a tied embedding's belongs to the head alone. */
            if (part == PART_HEAD && block->kind == BLOCK_HEAD && !tensor_exists(&matrix->weight))
                matrix = &weights->blocks[0].parts[PART_EMBEDDING];
            if (can_adapt(fitting, part, matrix))
                adapt_matrix(fitting, block->parts, part, matrix);
        }
    }
    /* PEFT saves the head that it adapted, unchanged unless the vocabulary grew. */
    if (loader_find(loader, PART_HEAD, "base_layer.weight"))
        require(fitting, PART_HEAD, "base_layer.weight",
                weights->blocks[0].parts[PART_EMBEDDING].weight.shape);
}

static void check_architecture(struct fitting *fitting)
{
    const struct architecture *own = fitting->model->config.architecture;
    const char *name = fitting->adapter.architecture;
    /* llama.cpp's converter calls some of Llama's relatives llama. */
    bool renamed = name && strcmp(name, "llama") == 0 && own->adjacent_rope_in_gguf &&
                   fitting->model->checkpoint.format != FORMAT_GGUF;
    if (name && !renamed && strcmp(name, own->name) != 0)
        LATCH(&fitting->loader.error, CLINFER_ERROR_INPUT, fitting->adapter.checkpoint.path,
              "this adapter is for the architecture \"%.100s\", and the model's is \"%s\"", name,
              own->name);
}

static void refuse_unused(struct fitting *fitting)
{
    const struct adapter *adapter = &fitting->adapter;
    struct loader *loader = &fitting->loader;
    for (size_t i = 0; i < adapter->checkpoint.tensor_count && !loader_failed(loader); i++) {
        const struct stored_tensor *tensor = &adapter->checkpoint.tensors[i];
        if (loader->used[i] || tensor_is_harmless(tensor->name))
            continue;
        if (text_ends(tensor->name, adapter->a_suffix) ||
            text_ends(tensor->name, adapter->b_suffix))
            LATCH(&loader->error, CLINFER_ERROR_INPUT, tensor->file,
                  "tensor %.200s lacks its other half, or is for no matrix that can be adapted in "
                  "this model of %zu layers%s",
                  tensor->name, fitting->model->config.layers,
                  formats_differ(fitting) ? "; an adapter in the model's format may fit" : "");
        else
            LATCH(&loader->error, CLINFER_ERROR_UNSUPPORTED, tensor->file,
                  "tensor %.200s is no LoRA matrix of a layer or the head; merge this adapter into "
                  "its model",
                  tensor->name);
    }
}

clinfer_status model_adapt(struct model *model, const clinfer_adapter *given, clinfer_error *error)
{
    if (!given->path || !isfinite(given->scale))
        return FAIL(error, CLINFER_ERROR_INPUT, "adapter", "it needs a path and a finite scale");
    struct fitting fitting = {.model = model, .scale = given->scale};
    struct checkpoint *checkpoint = &fitting.adapter.checkpoint;
    clinfer_status status = adapter_open(given->path, &fitting.adapter, error);
    if (status == CLINFER_OK) {
        const struct architecture *architecture = model->config.architecture;
        struct loader *loader = &fitting.loader;
        *loader = (struct loader){.checkpoint = checkpoint,
                                  .arena = &model->arena,
                                  .naming = checkpoint->format == FORMAT_GGUF
                                                ? architecture->gguf_naming
                                                : architecture->folder_naming};
        loader->used = loader_allocate(loader, checkpoint->tensor_count, sizeof *loader->used);
        check_architecture(&fitting);
        adapt_blocks(&fitting);
        refuse_unused(&fitting);
        status = loader_finish(loader, error);
    }
    status = checkpoint_confirm(checkpoint, status, error);
    checkpoint_close(checkpoint);
    return status;
}
