#include "model/fetch.h"

#include "format/array.h"

#include <stdio.h>
#include <string.h>

#define NAME_BYTES 200

void *fetch_memory(struct fetcher *fetcher, size_t count, size_t size)
{
    void *memory = fetch_failed(fetcher) ? NULL : arena_allocate(fetcher->arena, count, size);
    if (!memory)
        LATCH_MEMORY(&fetcher->error, fetcher->checkpoint->path);
    return memory;
}

const struct stored_tensor *fetch_find(const struct fetcher *fetcher, const char *stem,
                                       const char *suffix)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s.%s.%s", fetcher->prefix, stem, suffix);
    const struct stored_tensor *found = checkpoint_find(fetcher->checkpoint, name);
    return found ? found : checkpoint_find(fetcher->checkpoint, name + strlen(fetcher->prefix) + 1);
}

static bool holds_weights(enum type type)
{
    return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16 ||
           (type != TYPE_NONE && type_is_quantised(type));
}

static void refuse_type(struct fetcher *fetcher, const struct stored_tensor *tensor)
{
    struct bytes known = {0};
    bool quantised_too = fetcher->checkpoint->format != FORMAT_FOLDER;
    for (enum type type = TYPE_F32; type < TYPE_COUNT; type++) {
        if (holds_weights(type) && (quantised_too || !type_is_quantised(type)))
            bytes_printf(&known, "%s%s", known.size ? ", " : "", type_traits(type)->name);
    }
    LATCH(&fetcher->error, CLINFER_ERROR_UNSUPPORTED, tensor->file,
          "tensor %s has the type %.40s, which is not supported; these are: %s", tensor->name,
          tensor->type_name, known.failed ? "(out of memory)" : known.data);
    bytes_free(&known);
}

const struct stored_tensor *fetch_check(struct fetcher *fetcher, const struct stored_tensor *tensor,
                                        const char *name, struct shape shape)
{
    if (!tensor)
        LATCH(&fetcher->error, CLINFER_ERROR_INPUT, fetcher->checkpoint->path,
              "tensor %s is missing", name);
    else if (!holds_weights(tensor->type))
        refuse_type(fetcher, tensor);
    else if (!shape_equal(&tensor->shape, &shape))
        LATCH(&fetcher->error, CLINFER_ERROR_INPUT, tensor->file,
              "tensor %s has the shape %s, but the configuration calls for %s", tensor->name,
              shape_text(&tensor->shape).text, shape_text(&shape).text);
    return fetch_failed(fetcher) ? NULL : tensor;
}

const struct stored_tensor *fetch_named(struct fetcher *fetcher, const char *stem,
                                        const char *suffix, struct shape shape)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s.%s", stem, suffix);
    return fetch_check(fetcher, fetch_find(fetcher, stem, suffix), name, shape);
}

/* CTranslate2's integers are converted into memory, whose pages must never be released. */
static bool is_mapped(const struct checkpoint *checkpoint, const struct stored_tensor *tensor)
{
    for (size_t i = 0; i < checkpoint->mapping_count; i++) {
        const struct mapping *mapping = &checkpoint->mappings[i];
        if ((uintptr_t)tensor->data - (uintptr_t)mapping->data < mapping->size)
            return true;
    }
    return false;
}

float *fetch_floats(struct fetcher *fetcher, const struct stored_tensor *tensor)
{
    if (!tensor)
        return NULL;
    size_t count = shape_count(&tensor->shape);
    float *values = fetch_memory(fetcher, count, sizeof *values);
    if (!values)
        return NULL;
    type_decode(tensor->type, tensor->data, count, values);
    if (is_mapped(fetcher->checkpoint, tensor))
        file_release_pages(tensor->data, type_bytes(tensor->type, count));
    return values;
}

struct tensor fetch_in_place(const struct fetcher *fetcher, const struct stored_tensor *tensor)
{
    if (!tensor)
        return (struct tensor){0};
    return tensor_weight(tensor->type, tensor->shape, tensor->data,
                         is_mapped(fetcher->checkpoint, tensor));
}
