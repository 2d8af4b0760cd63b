#include "format/gguf.h"

#include "base/json.h"
#include "base/text.h"
#include "format/file_kind.h"
#include "format/settings.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_ENTRIES ((size_t)1 << 20) /* keys, or tensors */
#define MAX_NAME_BYTES 65535
#define MAX_NESTING 8
#define MAX_GGUF_RANK 4
#define PART_SUFFIX "-%05zu-of-%05zu.gguf"
#define PART_SUFFIX_LENGTH (sizeof "-00001-of-00002.gguf" - 1)

/* One file being read. */
struct part {
    struct checkpoint *checkpoint;
    const char *path;
    struct reader reader;
    size_t tensor_count;
    json_t *keys;
    size_t number, total, alignment; /* `number` counts from 0 */
    clinfer_error *error;
};

static const uint8_t scalar_bytes[GGUF_TAG_COUNT] = {
    [GGUF_U8] = 1,  [GGUF_I8] = 1,   [GGUF_U16] = 2, [GGUF_I16] = 2, [GGUF_U32] = 4, [GGUF_I32] = 4,
    [GGUF_F32] = 4, [GGUF_BOOL] = 1, [GGUF_U64] = 8, [GGUF_I64] = 8, [GGUF_F64] = 8,
};

/* Types that we only name. */
static const char *const other_types[] = {
    [4] = "q4_2",   [5] = "q4_3",   [9] = "q8_1",        [15] = "q8_k",       [24] = "i8",
    [25] = "i16",   [28] = "f64",   [31] = "q4_0_4_4",   [32] = "q4_0_4_8",   [33] = "q4_0_8_8",
    [34] = "tq1_0", [35] = "tq2_0", [36] = "iq4_nl_4_4", [37] = "iq4_nl_4_8", [38] = "iq4_nl_8_8",
    [40] = "nvfp4", [41] = "q1_0",  [42] = "q2_0",
};

#define DAMAGED(part, ...)                                                                         \
    FAIL((part)->error, CLINFER_ERROR_INPUT, (part)->path, "damaged: " __VA_ARGS__)

static clinfer_status truncated(const struct part *part, const char *within)
{
    return file_truncated(part->path, part->reader.size, within, part->error);
}

const char *gguf_next_string(struct reader *reader, size_t *length)
{
    uint64_t size = reader_u64(reader);
    const char *text = reader_take(reader, size);
    *length = text ? (size_t)size : 0;
    return text;
}

const struct gguf_array *gguf_find_array(const struct checkpoint *checkpoint, const char *key)
{
    for (size_t i = 0; i < checkpoint->array_count; i++) {
        if (strcmp(checkpoint->arrays[i].key, key) == 0)
            return &checkpoint->arrays[i];
    }
    return NULL;
}

static clinfer_status read_name(struct part *part, const char **name)
{
    size_t length;
    const char *text = gguf_next_string(&part->reader, &length);
    if (!text)
        return truncated(part, "its header");
    if (length > MAX_NAME_BYTES || memchr(text, 0, length))
        return DAMAGED(part, "the name that ends at byte %zu is not text", part->reader.position);
    *name = arena_copy_text(&part->checkpoint->arena, text, length);
    return *name ? CLINFER_OK : FAIL_MEMORY(part->error, part->path);
}

/* JSON has no number for these; as text they are refused by whoever expects a number. */
static json_t *real_value(double value)
{
    return isfinite(value) ? json_real(value) : json_string("not finite");
}

static json_t *read_scalar(struct reader *reader, enum gguf_tag tag)
{
    if (tag == GGUF_STRING) {
        size_t length;
        const char *text = gguf_next_string(reader, &length);
        return json_stringn_nocheck(text ? text : "", length);
    }
    union {
        uint64_t u64;
        int64_t i64;
        int32_t i32;
        int16_t i16;
        int8_t i8;
        float f32;
        double f64;
    } value = {0};
    reader_copy(reader, &value, scalar_bytes[tag]);
    switch (tag) {
    case GGUF_BOOL:
        return json_boolean(value.u64);
    case GGUF_F32:
        return real_value(value.f32);
    case GGUF_F64:
        return real_value(value.f64);
    case GGUF_I8:
        return json_integer(value.i8);
    case GGUF_I16:
        return json_integer(value.i16);
    case GGUF_I32:
        return json_integer(value.i32);
    case GGUF_I64:
        return json_integer(value.i64);
    default:
        return value.i64 < 0 ? json_real((double)value.u64) : json_integer(value.i64);
    }
}

static clinfer_status read_tag(struct part *part, const char *key, enum gguf_tag *tag)
{
    uint32_t value = reader_u32(&part->reader);
    if (value >= GGUF_TAG_COUNT)
        return DAMAGED(part, "key %.200s has the unknown value type %" PRIu32, key, value);
    *tag = (enum gguf_tag)value;
    return CLINFER_OK;
}

/* Walks over an array and describes it. */
static clinfer_status scan_array(struct part *part, size_t depth, struct gguf_array *array)
{
    struct reader *reader = &part->reader;
    clinfer_status status = read_tag(part, array->key, &array->tag);
    if (status != CLINFER_OK)
        return status;
    uint64_t count = reader_u64(reader);
    reader->failed |= count > reader_left(reader);
    if (reader->failed)
        return truncated(part, array->key);
    if (depth > MAX_NESTING)
        return DAMAGED(part, "key %.200s nests arrays too deeply", array->key);
    array->count = (size_t)count;
    array->items = *reader;
    reader_take(reader, count * scalar_bytes[array->tag]);
    for (size_t i = 0; !scalar_bytes[array->tag] && i < count && !reader->failed; i++) {
        struct gguf_array inner = {.key = array->key};
        if (array->tag == GGUF_STRING)
            gguf_next_string(reader, &inner.count);
        else if ((status = scan_array(part, depth + 1, &inner)) != CLINFER_OK)
            return status;
    }
    return CLINFER_OK;
}

static json_t *copy_items(struct gguf_array array)
{
    json_t *items = json_array();
    for (size_t i = 0; i < array.count; i++)
        json_append(&items, read_scalar(&array.items, array.tag));
    return items;
}

static clinfer_status read_array(struct part *part, const char *key, json_t **value)
{
    struct checkpoint *checkpoint = part->checkpoint;
    struct gguf_array array = {.key = key};
    clinfer_status status = scan_array(part, 0, &array);
    if (status != CLINFER_OK)
        return status;
    if (!array_reserve(&checkpoint->arrays, &checkpoint->array_capacity,
                       checkpoint->array_count + 1, sizeof array))
        return FAIL_MEMORY(part->error, part->path);
    checkpoint->arrays[checkpoint->array_count++] = array;
    bool copied = array.count <= GGUF_MAX_COPIED_ITEMS && scalar_bytes[array.tag];
    *value = copied ? copy_items(array) : json_array();
    return CLINFER_OK;
}

static clinfer_status read_key(struct part *part)
{
    const char *key = "";
    enum gguf_tag tag = GGUF_U8;
    clinfer_status status = read_name(part, &key);
    if (status == CLINFER_OK)
        status = read_tag(part, key, &tag);
    if (status != CLINFER_OK)
        return status;
    if (json_object_get(part->keys, key))
        return DAMAGED(part, "key %.200s appears twice", key);
    json_t *value = NULL;
    if (tag != GGUF_ARRAY)
        value = read_scalar(&part->reader, tag);
    else if ((status = read_array(part, key, &value)) != CLINFER_OK)
        return status;
    if (part->reader.failed) {
        json_decref(value);
        return truncated(part, key);
    }
    if (json_object_set_new_nocheck(part->keys, key, value) != 0)
        return FAIL_MEMORY(part->error, part->path);
    return CLINFER_OK;
}

static clinfer_status check_kind(struct part *part)
{
    struct reader *reader = &part->reader;
    const void *magic = reader_take(reader, 4);
    if (!magic || memcmp(magic, "GGUF", 4) != 0) {
        if (file_kind_explain(part->path, reader->data, reader->size, "a GGUF file", part->error))
            return CLINFER_ERROR_INPUT;
        error_set(part->error, CLINFER_ERROR_INPUT, part->path, "%snot a GGUF file",
                  text_ends(part->path, ".onnx") ? "this is an ONNX model, " : "");
        error_hint(part->error, "name a .gguf file or a Hugging Face model folder");
        return CLINFER_ERROR_INPUT;
    }
    uint32_t version = reader_u32(reader);
    if (reader->failed)
        return truncated(part, "its header");
    if (version && version % (1U << 24) == 0)
        return FAIL(part->error, CLINFER_ERROR_UNSUPPORTED, part->path,
                    "big-endian GGUF files are not supported");
    if (version != 2 && version != 3)
        return FAIL(part->error, CLINFER_ERROR_UNSUPPORTED, part->path,
                    "GGUF version %" PRIu32 " is not supported; 2 and 3 are", version);
    return CLINFER_OK;
}

static clinfer_status read_layout(struct part *part)
{
    clinfer_error problem = {0};
    struct settings settings = {.object = part->keys, .source = part->path, .error = &problem};
    part->alignment = settings_size(&settings, "general.alignment", 32);
    part->total = size_max(1, settings_size(&settings, "split.count", 1));
    part->number = settings_size(&settings, "split.no", 0);
    if (latched(&problem))
        return DAMAGED(part, "%s", problem.why);
    if (!part->alignment || (part->alignment & (part->alignment - 1)))
        return DAMAGED(part, "the alignment %zu is not a power of two", part->alignment);
    if (part->number >= part->total || part->total > UINT16_MAX)
        return DAMAGED(part, "it claims to be part %zu of %zu", part->number + 1, part->total);
    return CLINFER_OK;
}

/* Reads as far as the end of the keys, which the caller releases. */
static clinfer_status read_keys(struct part *part)
{
    clinfer_status status = check_kind(part);
    if (status != CLINFER_OK)
        return status;
    uint64_t tensor_count = reader_u64(&part->reader), key_count = reader_u64(&part->reader);
    if (part->reader.failed)
        return truncated(part, "its header");
    if (tensor_count > MAX_ENTRIES || key_count > MAX_ENTRIES)
        return DAMAGED(part, "it claims %" PRIu64 " tensors and %" PRIu64 " keys", tensor_count,
                       key_count);
    part->tensor_count = (size_t)tensor_count;
    if (!(part->keys = json_object()))
        return FAIL_MEMORY(part->error, part->path);
    for (size_t i = 0; i < key_count && status == CLINFER_OK; i++)
        status = read_key(part);
    return status == CLINFER_OK ? read_layout(part) : status;
}

static clinfer_status open_part(struct part *part)
{
    struct mapping file;
    clinfer_status status = checkpoint_map(part->checkpoint, part->path, &file, part->error);
    if (status != CLINFER_OK)
        return status;
    part->reader = (struct reader){.data = file.data, .size = file.size};
    return read_keys(part);
}

static const char *name_type(struct arena *arena, enum type type, uint32_t id)
{
    if (type != TYPE_NONE)
        return type_traits(type)->name;
    if (id < COUNT_OF(other_types) && other_types[id])
        return other_types[id];
    return arena_printf(arena, "number %" PRIu32, id);
}

static clinfer_status read_description(struct part *part, struct stored_tensor *tensor,
                                       uint64_t *offset)
{
    *tensor = (struct stored_tensor){.file = part->path};
    clinfer_status status = read_name(part, &tensor->name);
    if (status != CLINFER_OK)
        return status;
    size_t rank = tensor->shape.rank = reader_u32(&part->reader);
    if (rank > MAX_GGUF_RANK)
        return DAMAGED(part, "tensor %.200s has %zu dimensions", tensor->name, rank);
    for (size_t axis = rank; axis-- > 0;) {
        uint64_t size = reader_u64(&part->reader);
        tensor->shape.sizes[axis] = size > SIZE_MAX / 2 ? SIZE_MAX / 2 + 1 : (size_t)size;
    }
    uint32_t id = reader_u32(&part->reader);
    tensor->type = type_from_gguf(id);
    tensor->type_name = name_type(&part->checkpoint->arena, tensor->type, id);
    *offset = reader_u64(&part->reader);
    return part->reader.failed ? truncated(part, "its list of tensors") : CLINFER_OK;
}

static clinfer_status locate(struct part *part, size_t start, uint64_t offset,
                             struct stored_tensor *tensor)
{
    size_t bytes;
    if (!shape_bytes(&tensor->shape, tensor->type, &bytes))
        return DAMAGED(part, "tensor %.200s has a shape that type %s cannot hold", tensor->name,
                       tensor->type_name);
    if (offset % part->alignment != 0)
        return DAMAGED(part, "tensor %.200s is not aligned", tensor->name);
    struct reader data = {.data = part->reader.data, .size = part->reader.size};
    reader_take(&data, start);
    reader_take(&data, offset);
    tensor->data = reader_take(&data, bytes);
    return tensor->data ? CLINFER_OK : truncated(part, tensor->name);
}

/* Two passes, because offsets count from the end of the list. */
static clinfer_status read_tensors(struct part *part)
{
    struct stored_tensor tensor;
    uint64_t offset = 0;
    size_t list = part->reader.position;
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < part->tensor_count && status == CLINFER_OK; i++)
        status = read_description(part, &tensor, &offset);
    size_t start = round_up(part->reader.position, part->alignment);
    part->reader.position = list;
    for (size_t i = 0; i < part->tensor_count && status == CLINFER_OK; i++) {
        status = read_description(part, &tensor, &offset);
        if (status == CLINFER_OK && tensor.type != TYPE_NONE)
            status = locate(part, start, offset, &tensor);
        if (status == CLINFER_OK)
            status = checkpoint_add(part->checkpoint, &tensor, part->error);
    }
    return status;
}

/* Takes the tensors, and from the first part the metadata. */
static clinfer_status take_part(struct part *part)
{
    if (part->number == 0) {
        part->checkpoint->path = part->checkpoint->metadata_path = part->path;
        part->checkpoint->metadata = json_incref(part->keys);
    }
    return read_tensors(part);
}

static clinfer_status take_sibling(const struct part *named, size_t number)
{
    struct part part = {.checkpoint = named->checkpoint, .error = named->error};
    int stem = (int)(strlen(named->path) - PART_SUFFIX_LENGTH);
    part.path = arena_printf(&part.checkpoint->arena, "%.*s" PART_SUFFIX, stem, named->path,
                             number + 1, named->total);
    if (!part.path)
        return FAIL_MEMORY(part.error, named->path);
    if (access(part.path, F_OK) != 0) {
        error_set(part.error, CLINFER_ERROR_INPUT, part.path,
                  "part %zu of %zu of a split model is missing", number + 1, named->total);
        error_hint(part.error, "put all the parts in one folder");
        return CLINFER_ERROR_INPUT;
    }
    clinfer_status status = open_part(&part);
    if (status == CLINFER_OK && (part.number != number || part.total != named->total))
        status = FAIL(part.error, CLINFER_ERROR_INPUT, part.path,
                      "despite its name, this is part %zu of %zu", part.number + 1, part.total);
    if (status == CLINFER_OK)
        status = take_part(&part);
    json_decref(part.keys);
    return status;
}

static clinfer_status take_all_parts(struct part *named)
{
    char suffix[64];
    snprintf(suffix, sizeof suffix, PART_SUFFIX, named->number + 1, named->total);
    if (named->total > 1 && !text_ends(named->path, suffix))
        return FAIL(named->error, CLINFER_ERROR_INPUT, named->path,
                    "this is part %zu of %zu of a split model, and its name must end in %s for "
                    "the others to be found",
                    named->number + 1, named->total, suffix);
    clinfer_status status = CLINFER_OK;
    for (size_t number = 0; number < named->total && status == CLINFER_OK; number++)
        status = number == named->number ? take_part(named) : take_sibling(named, number);
    if (status != CLINFER_OK || named->total == 1)
        return status;
    const struct checkpoint *checkpoint = named->checkpoint;
    const json_t *declared = json_object_get(checkpoint->metadata, "split.tensors.count");
    if (declared && json_integer_value(declared) != (json_int_t)checkpoint->tensor_count)
        return FAIL(named->error, CLINFER_ERROR_INPUT, checkpoint->path,
                    "its parts hold %zu tensors instead of %lld, so they are not of one model",
                    checkpoint->tensor_count, (long long)json_integer_value(declared));
    return CLINFER_OK;
}

clinfer_status gguf_read(struct checkpoint *checkpoint, clinfer_error *error)
{
    checkpoint->format = FORMAT_GGUF;
    struct part named = {.checkpoint = checkpoint, .path = checkpoint->path, .error = error};
    clinfer_status status = open_part(&named);
    if (status == CLINFER_OK)
        status = take_all_parts(&named);
    json_decref(named.keys);
    return status;
}

clinfer_status gguf_read_header(struct checkpoint *checkpoint, const void *data, size_t size,
                                struct stored_tensor *unreadable, bool *is_cut,
                                clinfer_error *error)
{
    checkpoint->format = FORMAT_GGUF;
    struct part part = {.checkpoint = checkpoint,
                        .path = checkpoint->path,
                        .reader = {.data = data, .size = size},
                        .error = error};
    clinfer_status status = read_keys(&part);
    checkpoint->metadata = part.keys;
    for (size_t i = 0; i < part.tensor_count && status == CLINFER_OK; i++) {
        struct stored_tensor tensor;
        uint64_t offset;
        status = read_description(&part, &tensor, &offset);
        if (status == CLINFER_OK && tensor.type == TYPE_NONE && tensor.type_name)
            *unreadable = tensor;
    }
    *is_cut = part.reader.failed;
    return status;
}
