/* TensorProto, whose values are raw bytes, lists of numbers, or in another file. */
#include "format/onnx_file.h"

#include "base/protobuf.h"

enum {
    TENSOR_SIZES = 1,
    TENSOR_ELEMENT = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_IS_EXTERNAL = 14,
};

static clinfer_status refuse_count(const struct onnx_file *file, const struct onnx_tensor *tensor,
                                   clinfer_error *error)
{
    return FAIL(error, CLINFER_ERROR_INPUT, file->path,
                "the data of tensor '%.200s' does not match its shape, %s", tensor->name,
                shape_text(&tensor->array.shape).text);
}

/* Fields of 6 bits are listed one to a number; all others as the bytes that they are packed in. */
static void pack_sixes(uint8_t *data, size_t count)
{
    unsigned pending = 0, bits = 0;
    uint8_t *out = data;
    for (size_t index = 0; index < count; index++) {
        pending |= (data[index] & 63U) << bits;
        bits += 6;
        *out = (uint8_t)pending;
        if (bits >= 8) {
            pending >>= 8, bits -= 8, out++;
            if (bits)
                *out = (uint8_t)pending;
        }
    }
}

static clinfer_status read_listed(struct onnx_file *file, struct reader message,
                                  struct onnx_tensor *tensor, clinfer_error *error)
{
    clinfer_element element = tensor->array.element;
    uint32_t number = element == CLINFER_FLOAT32                               ? TENSOR_FLOATS
                      : element == CLINFER_FLOAT64                             ? TENSOR_DOUBLES
                      : element == CLINFER_INT64                               ? TENSOR_INT64S
                      : element == CLINFER_UINT32 || element == CLINFER_UINT64 ? TENSOR_UINT64S
                                                                               : TENSOR_INT32S;
    enum wire_type type = number == TENSOR_FLOATS    ? WIRE_FIXED32
                          : number == TENSOR_DOUBLES ? WIRE_FIXED64
                                                     : WIRE_VARINT;
    size_t bits = element_bits(element), size = divide_up(bits, 8);
    size_t count = divide_up(shape_count(&tensor->array.shape), size_max(8 / bits, 1));
    if (protobuf_repeated(message, number, type, NULL, size, 0) != count)
        return refuse_count(file, tensor, error);
    void *data = arena_allocate(&file->arena, count, size);
    if (!data)
        return FAIL_MEMORY(error, file->path);
    protobuf_repeated(message, number, type, data, size, count);
    if (bits == 6)
        pack_sixes(data, count);
    tensor->array.data = data;
    return CLINFER_OK;
}

clinfer_status onnx_read_tensor(struct onnx_file *file, struct reader message,
                                struct onnx_tensor *tensor, clinfer_error *error)
{
    *tensor = (struct onnx_tensor){.name = ""};
    struct array *array = &tensor->array;
    struct reader rest = message, raw = {0};
    bool external = false;
    for (struct field field; protobuf_next(&rest, &field) && tensor->name;) {
        if (field.number == TENSOR_ELEMENT)
            array->element = (clinfer_element)size_min(field.bits, UINT8_MAX);
        else if (field.number == TENSOR_RAW)
            raw = field.content;
        else if (field.number == TENSOR_IS_EXTERNAL)
            external = field.bits == 1;
        else if (field.number == TENSOR_NAME)
            tensor->name =
                arena_copy_text(&file->arena, (const char *)field.content.data, field.content.size);
    }
    if (!tensor->name)
        return FAIL_MEMORY(error, file->path);
    int64_t sizes[MAX_RANK];
    size_t rank =
        protobuf_repeated(message, TENSOR_SIZES, WIRE_VARINT, sizes, sizeof *sizes, MAX_RANK);
    if (rank == SIZE_MAX || !array->element)
        return FAIL(error, CLINFER_ERROR_INPUT, file->path,
                    "a tensor is truncated or damaged, or this is no ONNX data");
    if (!array_shape_from(sizes, rank, &array->shape))
        return FAIL(
            error, CLINFER_ERROR_INPUT, file->path,
            "tensor '%.200s' has a negative size, more than %d axes or more than %zu values",
            tensor->name, MAX_RANK, ARRAY_LIMIT);
    size_t size = divide_up(shape_count(&array->shape) * element_bits(array->element), 8);
    if (element_bits(array->element) == 0)
        return CLINFER_OK;
    if (external && size)
        return onnx_read_external(file, message, size, tensor, error);
    if (!raw.data)
        return read_listed(file, message, tensor, error);
    array->data = raw.data;
    array->mapped = true;
    return raw.size == size ? CLINFER_OK : refuse_count(file, tensor, error);
}
