/* What every kernel that reads weights needs, and the one that only decodes them. */
#include "backend/opencl/ops/lower.h"

#include "backend/opencl/layout.h"

#include <string.h>

void define_format(struct variant *variant, const char *name, enum type type)
{
    variant_define(variant, name, layout_format(type));
    const int8_t *codebook = type_traits(type)->codebook;
    if (!codebook || strstr(variant->options, "CODEBOOK_LOW"))
        return;
    uint64_t levels[2];
    memcpy(levels, codebook, sizeof levels);
    variant_define(variant, "CODEBOOK_LOW", levels[0]);
    variant_define(variant, "CODEBOOK_HIGH", levels[1]);
}

void define_arithmetic(struct variant *variant, const struct lowering *lowering)
{
    /* The Khronos dot product is a feature of OpenCL C 3.0. */
    if (lowering->recipe->dot == DOT_KHRONOS)
        strcat(variant->options, " -cl-std=CL3.0"); // NOLINT(*.strcpy): options have room for all
    variant_define(variant, "DOT", lowering->recipe->dot);
    variant_define(variant, "SLOW_CONVERSION",
                   device_profile_of(lowering->opencl->target.device)->slow_conversion);
}

bool weight_chunk(const struct lowering *lowering, size_t index, struct chunk *chunk)
{
    const struct tensor *weight = lowering->node->in[IN_WEIGHT];
    const struct storage *storage = storage_of(lowering->binding->in[IN_WEIGHT]);
    if (index >= storage->chunk_count)
        return false;
    size_t rows = weight->shape.sizes[weight->shape.rank - 2];
    size_t first_row = index * storage->chunk_rows;
    *chunk = (struct chunk){.memory = storage->chunks[index]->memory,
                            .first_row = first_row,
                            .rows = index + 1 < storage->chunk_count ? storage->chunk_rows
                                                                     : rows - first_row,
                            .stride = layout_row_bytes(weight->type, tensor_width(weight))};
    return true;
}

static void add_gather(struct lowering *lowering, const struct chunk *chunk, size_t first,
                       size_t count, enum batch_column column, float scale, cl_mem out)
{
    const struct tensor *table = lowering->node->in[IN_WEIGHT];
    size_t width = tensor_width(table);
    struct variant variant = {.family = FAMILY_GATHER};
    define_format(&variant, "FORMAT", table->type);
    struct grid grid = {64, {divide_up(width, 64 * 4), count}};
    LAUNCH(lowering, &variant, "gather", grid, pass_memory(chunk->memory),
           pass_number(chunk->stride), pass_number(width), pass_number(first),
           pass_number(chunk->rows), pass_input(lowering, IN_BATCH), pass_number(column),
           pass_real(scale), pass_memory(out));
}

void add_dequantise(struct lowering *lowering, const struct chunk *chunk, size_t first,
                    size_t count, cl_mem out)
{
    add_gather(lowering, chunk, first, count, BATCH_COLUMNS, 1, out);
}

void lower_gather(struct lowering *lowering)
{
    const struct op_params *params = &lowering->node->params;
    struct chunk chunk;
    for (size_t index = 0; weight_chunk(lowering, index, &chunk); index++)
        add_gather(lowering, &chunk, chunk.first_row, params->count, params->column, params->scale,
                   pass_result(lowering, 0).memory);
}
