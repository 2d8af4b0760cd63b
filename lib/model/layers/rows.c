#include "model/layers/rows.h"

#include <stdlib.h>
#include <string.h>

#define ROWS_IN_A_TASK 64

struct copy {
    const struct row_source *source;
    struct row_range range;
    enum type type;
    unsigned char *out;
    float *scratch; /* two rows for each thread */
};

static const void *find_row(const struct row_source *source, size_t row, unsigned char *spare)
{
    const struct stored_tensor *tensor = source->tensor;
    if (!source->transposed)
        return tensor->data + row * type_bytes(tensor->type, source->width);
    size_t size = type_bytes(tensor->type, 1);
    for (size_t column = 0; column < source->width; column++)
        memcpy(spare + column * size, tensor->data + (column * source->rows + row) * size, size);
    return spare;
}

static void copy_some(void *context, size_t task, size_t thread)
{
    const struct copy *copy = context;
    enum type stored = copy->source->tensor->type;
    size_t width = copy->source->width, row_bytes = type_bytes(copy->type, width);
    size_t end = size_min((task + 1) * ROWS_IN_A_TASK, copy->range.count);
    float *values = copy->scratch + thread * 2 * width;
    for (size_t i = task * ROWS_IN_A_TASK; i < end; i++) {
        const void *row =
            find_row(copy->source, row_in_range(copy->range, i), (unsigned char *)(values + width));
        if (copy->type == stored) {
            memcpy(copy->out + i * row_bytes, row, row_bytes);
        } else {
            type_decode(stored, row, width, values);
            type_traits(copy->type)->encode(values, width, copy->out + i * row_bytes);
        }
    }
}

bool rows_copy(struct threads *threads, const struct row_source *source, struct row_range range,
               enum type type, void *out)
{
    struct copy copy = {.source = source, .range = range, .type = type, .out = out};
    copy.scratch = calloc(threads_count(threads) * 2 * source->width, sizeof(float));
    if (!copy.scratch)
        return false;
    threads_run(threads, divide_up(range.count, ROWS_IN_A_TASK), copy_some, &copy);
    free(copy.scratch);
    if (!source->unmapped)
        file_release_pages(source->tensor->data,
                           type_bytes(source->tensor->type, source->rows * source->width));
    return true;
}
