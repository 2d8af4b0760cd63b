#include "format/npy.h"

#include "base/reader.h"
#include "format/file_kind.h"

#include <stdlib.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE (sizeof MAGIC - 1)
#define MAX_HEADER 10000 /* as in NumPy */
#define ALIGNMENT 64

static const char *const codes[] = {
    [CLINFER_FLOAT32] = "f4", [CLINFER_UINT8] = "u1",  [CLINFER_INT8] = "i1",
    [CLINFER_UINT16] = "u2",  [CLINFER_INT16] = "i2",  [CLINFER_INT32] = "i4",
    [CLINFER_INT64] = "i8",   [CLINFER_BOOL] = "b1",   [CLINFER_FLOAT16] = "f2",
    [CLINFER_FLOAT64] = "f8", [CLINFER_UINT32] = "u4", [CLINFER_UINT64] = "u8",
};

bool npy_has_magic(const void *data, size_t size)
{
    return size >= MAGIC_SIZE && memcmp(data, MAGIC, MAGIC_SIZE) == 0;
}

/* The header is a Python dictionary. Returns where a key's value starts, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static clinfer_element parse_element(const char *text)
{
    if (strlen(text) < 5 || !strchr("'\"", text[0]) || !strchr("<>|=", text[1]) ||
        text[4] != text[0])
        return 0;
    for (size_t element = 0; element < COUNT_OF(codes); element++) {
        if (codes[element] && memcmp(text + 2, codes[element], 2) == 0)
            return (clinfer_element)element;
    }
    return 0;
}

static bool parse_shape(const char *text, struct shape *shape)
{
    int64_t sizes[MAX_RANK] = {0};
    size_t rank = 0;
    if (*text != '(')
        return false;
    for (text += 1 + strspn(text + 1, " "); *text >= '0' && *text <= '9' && rank < MAX_RANK;) {
        char *end;
        sizes[rank++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L, ");
    }
    return *text == ')' && array_shape_from(sizes, rank, shape);
}

/* To little-endian values with the last axis varying fastest. */
static void reorder(const struct array *array, bool big_endian, bool first_axis_fastest,
                    unsigned char *out)
{
    size_t size = element_size(array->element), count = shape_count(&array->shape);
    for (size_t index = 0; index < count; index++) {
        size_t source = first_axis_fastest ? 0 : index, rest = index;
        for (size_t axis = array->shape.rank; first_axis_fastest && axis-- > 0;) {
            source = source * array->shape.sizes[axis] + rest % array->shape.sizes[axis];
            rest /= array->shape.sizes[axis];
        }
        const unsigned char *value = (const unsigned char *)array->data + source * size;
        for (size_t byte = 0; byte < size; byte++)
            *out++ = value[big_endian ? size - 1 - byte : byte];
    }
}

clinfer_status npy_parse(const char *path, const void *data, size_t size, struct arena *arena,
                         struct array *array, clinfer_error *error)
{
    struct reader reader = {.data = data, .size = size};
    const unsigned char *start = reader_take(&reader, MAGIC_SIZE + 2);
    uint32_t length = 0;
    reader_copy(&reader, &length, start && start[MAGIC_SIZE] == 1 ? 2 : 4);
    const char *text = reader_take(&reader, length);
    if (!text)
        return file_truncated(path, size, "its header", error);
    if (!npy_has_magic(data, size) || length > MAX_HEADER)
        return FAIL(error, CLINFER_ERROR_INPUT, path, "this is not a valid .npy file");
    const char *header = arena_copy_text(arena, text, length);
    if (!header)
        return FAIL_MEMORY(error, path);

    const char *type = value_of(header, "descr");
    *array = (struct array){.element = parse_element(type)};
    if (!array->element)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "its type, %.*s, is not a plain float, integer or boolean",
                    (int)size_min(strcspn(type, ",\n"), 40), type);
    if (!parse_shape(value_of(header, "shape"), &array->shape))
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "its shape is damaged, or has more than %d axes or %zu values", MAX_RANK,
                    ARRAY_LIMIT);
    size_t bytes = shape_count(&array->shape) * element_size(array->element);
    array->data = reader_take(&reader, bytes);
    if (!array->data)
        return file_truncated(path, size, "its values", error);

    bool big_endian = type[1] == '>', fortran = *value_of(header, "fortran_order") == 'T';
    if (!big_endian && !fortran)
        return CLINFER_OK;
    unsigned char *plain = arena_allocate(arena, bytes, 1);
    if (!plain)
        return FAIL_MEMORY(error, path);
    reorder(array, big_endian, fortran, plain);
    array->data = plain;
    return CLINFER_OK;
}

void npy_append_header(struct bytes *out, const struct array *array)
{
    struct bytes text = {0};
    bytes_printf(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                 element_size(array->element) == 1 ? '|' : '<', codes[array->element]);
    for (size_t axis = 0; axis < array->shape.rank; axis++)
        bytes_printf(&text, "%s%zu", axis ? ", " : "", array->shape.sizes[axis]);
    bytes_append_text(&text, array->shape.rank == 1 ? ",), }" : "), }");
    size_t before = MAGIC_SIZE + 2 + sizeof(uint16_t);
    uint16_t length = (uint16_t)(round_up(before + text.size + 1, ALIGNMENT) - before);
    bytes_append(out, MAGIC "\x01", MAGIC_SIZE + 2);
    bytes_append(out, &length, sizeof length);
    out->failed |= text.failed;
    if (!text.failed)
        bytes_printf(out, "%-*s\n", length - 1, text.data);
    bytes_free(&text);
}
