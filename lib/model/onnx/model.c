#include "base/mapping.h"
#include "model/onnx/operators.h"
#include "model/onnx/plain.h"

#include <stdlib.h>

#define MIN_BLOCK_BYTES (16 * MIB)

/* What a loop reads from outside, its next turn needs again. */
static void keep_through_loop(struct onnx_model *model, size_t end)
{
    const struct operation *last = &model->operations[end];
    for (const struct operation *step = &model->operations[last->jump]; step <= last; step++) {
        for (size_t input = 0; step->op && input < step->input_count; input++) {
            size_t number = step->inputs[input];
            if (number < last->first_value && !(step->op->flags & READS_SHAPE))
                model->values[number].needed_until = end + 1;
        }
    }
}

static void find_last_uses(struct onnx_model *model)
{
    for (size_t index = 0; index < model->operation_count; index++) {
        const struct operation *operation = &model->operations[index];
        if (!operation->op || operation->op->flags & READS_SHAPE)
            continue;
        for (size_t input = 0; input < operation->input_count; input++) {
            if (operation->inputs[input] != ABSENT)
                model->values[operation->inputs[input]].needed_until = index + 1;
        }
        if (operation->op == &onnx_steps[STEP_REPEAT])
            keep_through_loop(model, index);
    }
    for (size_t index = 0; index < model->info.output_count; index++)
        model->values[model->outputs[index]].needed_until = SIZE_MAX;
}

static int compare_addresses(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct onnx_value *)left)->data;
    uintptr_t b = (uintptr_t)((const struct onnx_value *)right)->data;
    return (a > b) - (a < b);
}

/* Gives back the memory of the constants that folding has replaced. Several may share theirs. */
static void discard_unread(const struct onnx_model *model)
{
    size_t count = model->value_count;
    struct onnx_value *sorted = count ? calloc(count, sizeof *sorted) : NULL;
    if (!sorted)
        return;
    qsort(memcpy(sorted, model->values, count * sizeof *sorted), count, sizeof *sorted,
          compare_addresses);
    for (size_t first = 0, next = 0; first < count; first = next) {
        uintptr_t start = (uintptr_t)sorted[first].data, end = start + 1;
        bool is_read = !start;
        for (; next < count && (uintptr_t)sorted[next].data < end; next++) {
            const struct onnx_value *value = &sorted[next];
            size_t bytes = constant_size(value);
            end = size_max(end, (uintptr_t)value->data + bytes);
            is_read |= value->needed_until > 0;
        }
        if (!is_read)
            memory_discard(sorted[first].data, end - start);
    }
    free(sorted);
}

/* Of the constants that an operation is the last to read, so that each counts once. */
static size_t constant_bytes(const struct onnx_model *model, size_t index)
{
    const struct operation *operation = &model->operations[index];
    size_t bytes = 0;
    for (size_t input = 0; operation->op && input < operation->input_count; input++) {
        size_t number = operation->inputs[input];
        if (number != ABSENT && model->values[number].origin == ORIGIN_CONSTANT &&
            model->values[number].needed_until == index + 1)
            bytes += constant_size(&model->values[number]);
    }
    return bytes;
}

/* Blocks are what moves to the CPU when a device is too small. Each starts at a product or a
 * convolution, so that none parts from the ops that fuse into it. */
static void divide_into_blocks(struct onnx_model *model)
{
    size_t share = size_max(model->info.weight_bytes / MAX_BLOCKS, MIN_BLOCK_BYTES);
    struct block *block = model->blocks;
    for (size_t index = 0; index < model->operation_count; index++) {
        struct operation *operation = &model->operations[index];
        size_t bytes = constant_bytes(model, index);
        if (bytes && operation->op->flags & NEVER_FOLDS && block->weight_bytes >= share &&
            block + 1 < model->blocks + MAX_BLOCKS)
            block++;
        block->weight_bytes += bytes;
        operation->block = (size_t)(block - model->blocks);
    }
    model->block_count = (size_t)(block - model->blocks) + 1;
    for (size_t index = 0; index < model->block_count; index++)
        model->blocks[index].kind = BLOCK_LAYER;
}

clinfer_status onnx_model_load(const char *path, struct onnx_model **model, clinfer_error *error)
{
    *model = NULL;
    struct onnx_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return FAIL_MEMORY(error, path);
    clinfer_status status = onnx_file_open(path, &loaded->file, error);
    if (status == CLINFER_OK)
        status = model_link(loaded, error);
    if (status == CLINFER_OK)
        status = model_fold(loaded, error);
    status = onnx_file_confirm(&loaded->file, status, error);
    if (status != CLINFER_OK) {
        onnx_model_free(loaded);
        return status;
    }
    loaded->info.opset = loaded->file.opset;
    find_last_uses(loaded);
    discard_unread(loaded);
    divide_into_blocks(loaded);
    *model = loaded;
    return CLINFER_OK;
}

void onnx_model_free(struct onnx_model *model)
{
    if (!model)
        return;
    free(model->values);
    free(model->operations);
    arena_free(&model->arena);
    onnx_file_close(&model->file);
    free(model);
}

const clinfer_network_info *onnx_model_info(const struct onnx_model *model)
{
    return &model->info;
}
