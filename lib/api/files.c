#include <clinfer/files.h>

#include "api/required.h"
#include "api/tools.h"
#include "base/watch.h"
#include "format/file_kind.h"
#include "format/narrow.h"
#include "format/npy.h"
#include "format/onnx_file.h"
#include "model/language/preview.h"

#include <stdlib.h>

struct clinfer_array_file {
    struct onnx_file file;
};

void clinfer_files_guard(void)
{
    watch_guard();
}

clinfer_status clinfer_files_check(clinfer_error *error)
{
    return watch_check_all(error);
}

clinfer_status clinfer_array_open(const char *path, clinfer_array_file **opened,
                                  clinfer_array *array, clinfer_error *error)
{
    RETURN_IF_NULL(error, opened);
    *opened = NULL;
    RETURN_IF_NULL(error, path);
    RETURN_IF_NULL(error, array);
    *opened = calloc(1, sizeof **opened);
    if (!*opened)
        return FAIL_MEMORY(error, path);
    struct onnx_file *file = &(*opened)->file;
    const struct mapping *mapping = &file->mapping;
    struct onnx_tensor tensor = {0};
    clinfer_status status = onnx_file_map(path, "an .npy or .pb tensor", file, error);
    if (status == CLINFER_OK)
        status =
            npy_has_magic(mapping->data, mapping->size)
                ? npy_parse(path, mapping->data, mapping->size, &file->arena, &tensor.array, error)
                : onnx_read_tensor(file, (struct reader){mapping->data, mapping->size, 0, false},
                                   &tensor, error);
    if (status == CLINFER_OK && !tensor.array.data)
        status = FAIL(error, CLINFER_ERROR_UNSUPPORTED, path, "the type %s is not supported",
                      element_name(tensor.array.element));
    if (status == CLINFER_OK && !narrow_widen(&tensor.array, &file->arena))
        status = FAIL_MEMORY(error, path);
    status = onnx_file_confirm(file, status, error);
    if (status == CLINFER_OK) {
        *array = array_publish(&tensor.array, NULL);
    } else {
        clinfer_array_close(*opened);
        *opened = NULL;
    }
    return status;
}

void clinfer_array_close(clinfer_array_file *opened)
{
    if (opened)
        onnx_file_close(&opened->file);
    free(opened);
}

clinfer_status clinfer_array_write(const clinfer_array *array, FILE *stream, clinfer_error *error)
{
    RETURN_IF_NULL(error, array);
    RETURN_IF_NULL(error, stream);
    struct array plain = {.element = array->element};
    size_t size = element_size(array->element);
    if (size == 0)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, "array", "the type %s is not supported",
                    element_name(array->element));
    if (!array_shape_from(array->sizes, (size_t)array->rank, &plain.shape) ||
        (!array->data && shape_count(&plain.shape)))
        return FAIL(error, CLINFER_ERROR_INPUT, "array",
                    "it has no data, or a rank or size that is negative or too large");
    struct bytes header = {0};
    npy_append_header(&header, &plain);
    bool has_memory = !header.failed;
    if (has_memory)
        fwrite(header.data, 1, header.size, stream);
    if (has_memory && array->data)
        fwrite(array->data, size, shape_count(&plain.shape), stream);
    bytes_free(&header);
    return has_memory ? CLINFER_OK : FAIL_MEMORY(error, "array");
}

const char *clinfer_element_name(clinfer_element element)
{
    return element_name(element);
}

bool clinfer_file_explain(const char *path, const void *data, size_t size, const char *expected,
                          clinfer_error *error)
{
    return path && data && expected && file_kind_explain(path, data, size, expected, error);
}

clinfer_status clinfer_tools_preview_model(const char *name, const void *data, size_t size,
                                           clinfer_model_uses uses, bool *wants_more,
                                           clinfer_error *error)
{
    return model_preview(
        name, data, size,
        (struct model_uses){uses.language, uses.speech, uses.encoder, uses.translation}, wants_more,
        error);
}
