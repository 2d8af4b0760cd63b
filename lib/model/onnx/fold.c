/* Work that is done once, at load. Whatever fails or is too large here is left for the run, which
 * may never reach it. */
#include "model/onnx/lowering.h"

#include "base/watch.h"
#include "tensor/transpose.h"

#include <math.h>
#include <stdlib.h>

/* Beyond what the size of the weights justifies. */
#define SPARE_BYTES (64 * MIB)

static bool inputs_are_constant(const struct onnx_model *model, const struct operation *operation,
                                size_t first)
{
    for (size_t index = first; index < operation->input_count; index++) {
        size_t number = operation->inputs[index];
        if (number != ABSENT && model->values[number].origin != ORIGIN_CONSTANT)
            return false;
    }
    return true;
}

static void fold_constants(struct onnx_model *model)
{
    struct graph scratch = {0};
    struct host_memory memory = {&model->arena, SPARE_BYTES + 4 * model->info.weight_bytes};
    for (size_t index = 0; index < model->operation_count; index++) {
        struct operation *operation = &model->operations[index];
        if (!operation->op || operation->op->flags & NEVER_FOLDS || operation->jump ||
            operation->ends_branch || !inputs_are_constant(model, operation, 0))
            continue;
        struct lowering at = {.model = model,
                              .operation = operation,
                              .values = model->values,
                              .graph = &scratch,
                              .memory = &memory,
                              .origin = ORIGIN_CONSTANT};
        if (lower_on_host(&at, ARRAY_LIMIT, ARRAY_LIMIT)) {
            operation->op = NULL;
            continue;
        }
        graph_free(&scratch);
        for (size_t output = 0; output < operation->output_count; output++) {
            struct onnx_value *value = output_of(&at, output);
            if (value)
                *value = (struct onnx_value){.element = value->element, .origin = ORIGIN_DATA};
        }
    }
    graph_free(&scratch);
}

static float *add_floats(struct onnx_model *model, struct shape shape, size_t *number)
{
    float *data = arena_allocate(&model->arena, shape_count(&shape), sizeof *data);
    *number = data ? model_add_value(model, CLINFER_FLOAT32) : ABSENT;
    if (*number == ABSENT)
        return NULL;
    model->values[*number] =
        (struct onnx_value){.shape = shape, .data = data, .element = CLINFER_FLOAT32};
    return data;
}

/* The inputs from `first` on have one value for each channel. */
static bool are_per_channel(const struct onnx_model *model, const struct operation *operation,
                            size_t first, size_t channels)
{
    for (size_t index = first; index < operation->input_count; index++) {
        if (value_count(&model->values[operation->inputs[index]]) != channels)
            return false;
    }
    return true;
}

static void merge_norm(struct onnx_model *model, struct operation *conv, struct operation *norm)
{
    struct shape shape = model->values[conv->inputs[1]].shape;
    size_t channels = shape.sizes[0];
    if (shape.rank < 3 || channels == 0 || !are_per_channel(model, conv, 2, channels) ||
        !are_per_channel(model, norm, 1, channels))
        return;
    size_t *inputs = arena_allocate(&model->arena, 3, sizeof *inputs);
    float *weight = inputs ? add_floats(model, shape, &inputs[1]) : NULL;
    float *bias = weight ? add_floats(model, SHAPE(channels), &inputs[2]) : NULL;
    if (!bias)
        return;
    const struct onnx_value *values = model->values, *filter = &values[conv->inputs[1]];
    float epsilon = real_attribute(&(struct lowering){.operation = norm}, "epsilon", NORM_EPSILON);
    size_t each = shape_count(&shape) / channels;
    for (size_t channel = 0; channel < channels; channel++) {
        double scale = value_real(&values[norm->inputs[1]], channel) /
                       sqrt(value_real(&values[norm->inputs[4]], channel) + epsilon);
        double before = conv->input_count > 2 ? value_real(&values[conv->inputs[2]], channel) : 0;
        bias[channel] = (float)((before - value_real(&values[norm->inputs[3]], channel)) * scale +
                                value_real(&values[norm->inputs[2]], channel));
        for (size_t index = channel * each; index < (channel + 1) * each; index++)
            weight[index] = (float)(value_real(filter, index) * scale);
    }
    if (filter->mapped)
        file_release_pages(filter->data, value_bytes(filter));
    inputs[0] = conv->inputs[0];
    conv->inputs = inputs;
    conv->input_count = 3;
    conv->outputs = norm->outputs;
    conv->output_count = 1;
    norm->op = NULL;
}

static bool is_constant_use_of(const struct onnx_model *model, const struct operation *operation,
                               const char *name)
{
    return operation && operation_is(operation, name) && operation->outputs[0] != ABSENT &&
           inputs_are_constant(model, operation, 1);
}

struct usage {
    struct operation *producer;
    size_t readers;
};

/* What computes an operation's first input, if that is `name` and nothing else reads it. */
static struct operation *feeder(const struct usage *usage, const struct operation *operation,
                                const char *name)
{
    const struct usage *source = &usage[operation->inputs[0]];
    return source->readers == 1 && source->producer && operation_is(source->producer, name)
               ? source->producer
               : NULL;
}

/* Spelled out, the logarithm of a sum near 1 would lose all its digits. */
static void merge_log_sum(const struct usage *usage, struct operation *log)
{
    struct operation *sum = feeder(usage, log, "ReduceSum"),
                     *exp = sum ? feeder(usage, sum, "Exp") : NULL;
    if (!exp)
        return;
    sum->op = onnx_op_named("ReduceLogSumExp");
    sum->inputs[0] = exp->inputs[0];
    sum->outputs = log->outputs;
    exp->op = log->op = NULL;
}

static void fold_pairs(struct onnx_model *model)
{
    struct usage *usage = calloc(model->value_count + 1, sizeof *usage);
    if (!usage)
        return;
    for (size_t index = 0; index < model->info.output_count; index++)
        usage[model->outputs[index]].readers++;
    const struct operation *loop = model->operations;
    for (size_t index = 0; index < model->operation_count; index++) {
        struct operation *operation = &model->operations[index];
        loop = operation->op == &onnx_steps[STEP_TEST] ? operation : loop;
        for (size_t input = 0; input < operation->input_count; input++) {
            if (operation->inputs[input] == ABSENT)
                continue;
            /* What was made before a loop may be read in each of its turns. */
            struct usage *read = &usage[operation->inputs[input]];
            read->readers += read->producer && read->producer < loop ? 2 : 1;
        }
        if (operation->output_count && operation->outputs[0] != ABSENT && !operation->ends_branch)
            usage[operation->outputs[0]].producer = operation;
    }
    /* Convolutions that share one weight would each copy it. */
    size_t room = SPARE_BYTES + model->info.weight_bytes;
    for (size_t index = 0; index < model->operation_count; index++) {
        struct operation *norm = &model->operations[index];
        if (operation_is(norm, "Log"))
            merge_log_sum(usage, norm);
        if (!is_constant_use_of(model, norm, "BatchNormalization"))
            continue;
        struct operation *conv = feeder(usage, norm, "Conv");
        if (!is_constant_use_of(model, conv, "Conv"))
            continue;
        size_t bytes = value_bytes(&model->values[conv->inputs[1]]);
        if (bytes > room)
            break;
        room -= bytes;
        merge_norm(model, conv, norm);
    }
    free(usage);
}

/* A value like `number`, whose matrix has the values of each sum in a row. ABSENT without room. */
static size_t add_matrix(struct onnx_model *model, size_t number, bool transposes, size_t *room)
{
    struct onnx_value value = model->values[number];
    size_t rows = value.shape.sizes[transposes], width = value.shape.sizes[!transposes];
    enum type type = value.element == CLINFER_FLOAT16 ? TYPE_F16 : TYPE_F32;
    struct tensor matrix = tensor_weight(type, SHAPE(rows, width), value.data, value.mapped);
    bool converts = transposes || type == TYPE_F16;
    size_t bytes = converts ? tensor_bytes(&matrix) : 0;
    if (bytes > *room)
        return ABSENT;
    *room -= bytes;
    /* What can be read from its file again is turned as it is uploaded, and needs no copy here. */
    matrix.transposed = transposes && type == TYPE_F32 && watch_covers(value.data);
    if (converts && !matrix.transposed) {
        void *data = arena_allocate(&model->arena, bytes, 1);
        if (!data)
            return ABSENT;
        matrix = tensor_weight(type, matrix.shape, data, false);
        for (size_t row = 0; type == TYPE_F16 && row < rows; row++) {
            for (size_t i = 0; i < width; i++)
                half_store(
                    (uint16_t *)data + row * width + i,
                    (float)value_real(&value, transposes ? i * rows + row : row * width + i));
        }
        if (type == TYPE_F32)
            transpose_floats(value.data, rows, width, rows, data, width);
    }
    struct tensor *kept = arena_allocate(&model->arena, 1, sizeof *kept);
    number = kept ? model_add_value(model, value.element) : ABSENT;
    if (number != ABSENT) {
        value.matrix = memcpy(kept, &matrix, sizeof matrix);
        value.data = matrix.data;
        model->values[number] = value;
    }
    return number;
}

static bool is_constant_matrix(const struct onnx_value *value)
{
    return value->origin == ORIGIN_CONSTANT && value->shape.rank == 2 && value_count(value) > 1 &&
           plain_type(value->element) == TYPE_F32 && !value->matrix;
}

static bool is_product(const struct operation *operation)
{
    return operation_is(operation, "MatMul") || operation_is(operation, "Gemm") ||
           operation_is(operation, MICROSOFT "FusedMatMul") ||
           operation_is(operation, MICROSOFT "FusedGemm") ||
           operation_is(operation, MICROSOFT "Attention");
}

static void fold_products(struct onnx_model *model)
{
    /* Layers that share a weight reach it through an Identity each, and share its matrices. */
    struct layouts {
        struct layouts *original;
        size_t matrices[2]; /* as it is, and transposed; 0 for none yet */
    } *layouts = calloc(model->value_count + 1, sizeof *layouts);
    size_t room = SPARE_BYTES + 2 * model->info.weight_bytes;
    for (size_t index = 0; layouts && index < model->operation_count; index++) {
        struct operation *operation = &model->operations[index];
        const char *type = operation->node->type;
        size_t *inputs = operation->inputs;
        if (!operation->op && strcmp(type, "Identity") == 0 && operation->outputs[0] != ABSENT)
            layouts[operation->outputs[0]].original = &layouts[inputs[0]];
        const struct lowering at = {.operation = operation, .values = model->values};
        if (!is_product(operation) || lowering_needs_host(&at) || model->values[inputs[1]].matrix)
            continue;
        size_t side =
            is_constant_matrix(&model->values[inputs[1]]) || strcmp(type, "Attention") == 0;
        const struct onnx_value *value = &model->values[inputs[side]];
        bool transposes =
            side ? !whole_attribute(&at, "transB", 0) : whole_attribute(&at, "transA", 0) != 0;
        /* That is a weight as it is, which a Gather may share. */
        if (!is_constant_matrix(value) ||
            (side && !transposes && value->element == CLINFER_FLOAT32))
            continue;
        struct layouts *own = &layouts[inputs[side]];
        size_t *matrix = &(own->original ? own->original : own)->matrices[transposes];
        *matrix = *matrix ? *matrix : add_matrix(model, inputs[side], transposes, &room);
        inputs[side] = *matrix == ABSENT ? inputs[side] : *matrix;
    }
    free(layouts);
}

clinfer_status model_fold(struct onnx_model *model, clinfer_error *error)
{
    clinfer_status status = model_keep_levels_real(model) ? model_fold_codes(model, error)
                                                          : FAIL_MEMORY(error, model->file.path);
    if (status == CLINFER_OK) {
        fold_constants(model);
        fold_pairs(model);
        fold_products(model);
    }
    return status;
}
