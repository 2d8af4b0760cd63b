#include "model/onnx/carried.h"

#include "model/onnx/plain.h"

#include <stdlib.h>

#define LEAST_TO_SWEEP (16 * MIB)

struct copy {
    void *data;
    size_t size;
    bool in_use;
};

clinfer_status carried_copy(struct carried *carried, struct onnx_value *value, clinfer_error *error)
{
    size_t size = value_bytes(value);
    if (carried->bytes + size > carried->limit)
        return FAIL(error, CLINFER_ERROR_INPUT, "loop",
                    "it needs more memory than this machine has");
    bool has_room = array_reserve(&carried->copies, &carried->capacity, carried->count + 1,
                                  sizeof *carried->copies);
    void *data = has_room ? malloc(size_max(size, 1)) : NULL;
    if (!data)
        return FAIL_MEMORY(error, "loop");
    value->data = memcpy(data, value->data, size);
    carried->copies[carried->count++] = (struct copy){data, size, false};
    carried->bytes += size;
    return CLINFER_OK;
}

static int compare_copies(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct copy *)left)->data;
    uintptr_t b = (uintptr_t)((const struct copy *)right)->data;
    return (a > b) - (a < b);
}

static void mark(const struct carried *carried, const struct onnx_value *value)
{
    struct copy *copy = bsearch(&(struct copy){.data = (void *)value->data}, carried->copies,
                                carried->count, sizeof *copy, compare_copies);
    if (copy)
        copy->in_use = true;
}

void carried_sweep(struct carried *carried, const struct onnx_value *values, size_t count)
{
    if (carried->bytes < 2 * carried->bytes_in_use + LEAST_TO_SWEEP || carried->items.failed)
        return;
    qsort(carried->copies, carried->count, sizeof *carried->copies, compare_copies);
    for (size_t index = 0; index < count; index++)
        mark(carried, &values[index]);
    struct onnx_value **items = (void *)carried->items.data;
    for (size_t index = 0; index < carried->items.size / sizeof *items; index++)
        mark(carried, items[index]);
    size_t kept = 0;
    for (size_t index = 0; index < carried->count; index++) {
        struct copy copy = carried->copies[index];
        if (copy.in_use) {
            carried->copies[kept++] = (struct copy){copy.data, copy.size, false};
        } else {
            carried->bytes -= copy.size;
            free(copy.data);
        }
    }
    carried->count = kept;
    carried->bytes_in_use = carried->bytes;
}

void carried_free(struct carried *carried)
{
    for (size_t index = 0; index < carried->count; index++)
        free(carried->copies[index].data);
    free(carried->copies);
    bytes_free(&carried->items);
    *carried = (struct carried){.limit = carried->limit};
}
