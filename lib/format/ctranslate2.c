#include "format/ctranslate2.h"

#include "base/reader.h"
#include "base/text.h"
#include "format/file_kind.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    OLDEST_VERSION = 2,
    ALIASING_VERSION = 3,
    TYPED_VERSION = 4, /* before it, the size of a value tells its type */
    NEWEST_VERSION = 6,
    MAX_VARIABLES = 16384, /* and as many aliases */
    MAX_NAME = 200,
};

enum storage {
    FLOAT32,
    INT8,
    INT16,
    INT32,
    FLOAT16,
    BFLOAT16,
    STORAGE_COUNT
};

static const struct {
    size_t size;
    enum type type; /* TYPE_NONE for integers */
} storages[STORAGE_COUNT] = {
    [FLOAT32] = {4, TYPE_F32}, [INT8] = {1, TYPE_NONE},   [INT16] = {2, TYPE_NONE},
    [INT32] = {4, TYPE_NONE},  [FLOAT16] = {2, TYPE_F16}, [BFLOAT16] = {2, TYPE_BF16},
};

struct ctranslate2_variable {
    const char *name, *stored_name; /* they differ in an alias */
    enum storage storage;
    struct shape shape;
    const unsigned char *data;
};

#define DAMAGED(file, error, ...)                                                                  \
    FAIL(error, CLINFER_ERROR_INPUT, (file)->path, "damaged: " __VA_ARGS__)

static size_t read_number(struct reader *reader, size_t size)
{
    uint32_t value = 0;
    reader_copy(reader, &value, size);
    return value;
}

/* In place, where it is terminated. NULL if it is not, or is too long for a name. */
static const char *read_name(struct reader *reader)
{
    size_t size = read_number(reader, 2);
    const char *text = size && size <= MAX_NAME ? reader_take(reader, size) : NULL;
    return text && !text[size - 1] ? text : NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct ctranslate2_variable *)a)->name,
                  ((const struct ctranslate2_variable *)b)->name);
}

static const struct ctranslate2_variable *find(const struct ctranslate2 *file, const char *name)
{
    const struct ctranslate2_variable key = {.name = name};
    return bsearch(&key, file->variables, file->count, sizeof key, compare_names);
}

static clinfer_status read_variable(struct ctranslate2 *file, struct reader *reader,
                                    clinfer_error *error)
{
    struct ctranslate2_variable *variable = &file->variables[file->count];
    size_t start = reader->position, count = 1;
    variable->name = variable->stored_name = read_name(reader);
    variable->shape.rank = read_number(reader, 1);
    bool valid = variable->name && variable->shape.rank <= MAX_RANK;
    for (size_t axis = 0; valid && axis < variable->shape.rank; axis++) {
        variable->shape.sizes[axis] = reader_u32(reader);
        valid = size_multiply(count, variable->shape.sizes[axis], &count) && count <= UINT32_MAX;
    }
    size_t storage = read_number(reader, 1), size = reader_u32(reader);
    if (file->version < TYPED_VERSION) {
        size *= storage;
        storage = storage == 4   ? FLOAT32
                  : storage == 2 ? INT16
                  : storage == 1 ? INT8
                                 : STORAGE_COUNT;
    }
    if (reader->failed)
        return file_truncated(file->path, reader->size, "a variable's description", error);
    if (!valid || storage >= STORAGE_COUNT || !size ||
        (uint64_t)count * storages[storage].size != size)
        return DAMAGED(file, error, "no variable starts at byte %zu", start);
    variable->storage = (enum storage)storage;
    variable->data = reader_take(reader, size);
    if (!variable->data)
        return file_truncated(file->path, reader->size, variable->name, error);
    file->count++;
    return CLINFER_OK;
}

static clinfer_status read_aliases(struct ctranslate2 *file, struct reader *reader,
                                   clinfer_error *error)
{
    size_t count = file->version < ALIASING_VERSION ? 0 : reader_u32(reader);
    if (count > MAX_VARIABLES)
        return DAMAGED(file, error, "it claims %zu aliases", count);
    qsort(file->variables, file->count, sizeof *file->variables, compare_names);
    for (size_t i = 0; i < count; i++) {
        const char *alias = read_name(reader), *name = read_name(reader);
        if (reader->failed)
            break;
        const struct ctranslate2_variable *variable = alias && name ? find(file, name) : NULL;
        if (!variable)
            return DAMAGED(file, error, "an alias names no variable");
        file->variables[file->count + i] = *variable;
        file->variables[file->count + i].name = alias;
    }
    if (reader->failed)
        return file_truncated(file->path, reader->size, "its aliases", error);
    file->count += count;
    qsort(file->variables, file->count, sizeof *file->variables, compare_names);
    return CLINFER_OK;
}

clinfer_status ctranslate2_open(struct checkpoint *checkpoint, const char *path,
                                struct ctranslate2 *file, clinfer_error *error)
{
    struct mapping mapping;
    clinfer_status status = checkpoint_map(checkpoint, path, &mapping, error);
    return status == CLINFER_OK
               ? ctranslate2_read(checkpoint, path, mapping.data, mapping.size, file, error)
               : status;
}

clinfer_status ctranslate2_read(struct checkpoint *checkpoint, const char *path, const void *data,
                                size_t size, struct ctranslate2 *file, clinfer_error *error)
{
    if (file_kind_explain(path, data, size, "a CTranslate2 model", error))
        return CLINFER_ERROR_INPUT;
    struct reader reader = {.data = data, .size = size};
    uint32_t version = reader_u32(&reader);
    *file = (struct ctranslate2){checkpoint, path, read_name(&reader), .version = version,
                                 .budget = size * sizeof(float)};
    reader_u32(&reader); /* the architecture's revision */
    size_t count = reader_u32(&reader);
    if (reader.failed)
        return file_truncated(path, reader.size, "its header", error);
    if (!file->spec)
        return FAIL(error, CLINFER_ERROR_INPUT, path, "not a CTranslate2 model");
    if (version < OLDEST_VERSION || version > NEWEST_VERSION)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "it is in version %u of CTranslate2's format; %d to %d are supported", version,
                    OLDEST_VERSION, NEWEST_VERSION);
    if (count > MAX_VARIABLES)
        return DAMAGED(file, error, "it claims %zu variables", count);
    file->variables =
        arena_allocate(&checkpoint->arena, count + MAX_VARIABLES, sizeof *file->variables);
    if (!file->variables)
        return FAIL_MEMORY(error, path);
    clinfer_status status = CLINFER_OK;
    while (status == CLINFER_OK && file->count < count)
        status = read_variable(file, &reader, error);
    return status == CLINFER_OK ? read_aliases(file, &reader, error) : status;
}

static int32_t integer_at(const struct ctranslate2_variable *variable, size_t index)
{
    size_t size = storages[variable->storage].size;
    uint32_t bits = 0;
    memcpy((char *)&bits + sizeof bits - size, variable->data + index * size, size);
    return (int32_t)bits >> 8 * (sizeof bits - size);
}

bool ctranslate2_is_whole(const struct ctranslate2 *file, const char *name)
{
    const struct ctranslate2_variable *variable = find(file, name);
    return variable && storages[variable->storage].type == TYPE_NONE;
}

double ctranslate2_scalar(const struct ctranslate2 *file, const char *name, double absent)
{
    const struct ctranslate2_variable *variable = find(file, name);
    if (!variable || variable->shape.rank)
        return absent;
    if (storages[variable->storage].type == TYPE_NONE)
        return integer_at(variable, 0);
    float value;
    type_decode(storages[variable->storage].type, variable->data, 1, &value);
    return value;
}

size_t ctranslate2_number(const struct ctranslate2 *file, const char *name)
{
    double number = ctranslate2_is_whole(file, name) ? ctranslate2_scalar(file, name, 0) : 0;
    return number > 0 ? (size_t)number : 0;
}

const char *ctranslate2_find_set(const struct ctranslate2 *file, const char *word)
{
    for (size_t i = 0; i < file->count; i++) {
        const char *name = file->variables[i].name;
        if (strstr(name, word) && ctranslate2_scalar(file, name, 1) != 0)
            return name;
    }
    return NULL;
}

static void convert_row(const struct ctranslate2_variable *variable, size_t first, size_t count,
                        float step, enum type type, unsigned char *out)
{
    if (type == TYPE_F32) {
        for (size_t i = 0; i < count; i++)
            memcpy(out + i * sizeof step, &(float){(float)integer_at(variable, first + i) * step},
                   sizeof step);
        return;
    }
    const struct type_traits *traits = type_traits(type);
    uint16_t half = float_to_half(step);
    for (size_t i = 0; i < count; i += traits->block_values, out += traits->block_bytes) {
        memcpy(out, &half, sizeof half);
        memcpy(out + sizeof half, variable->data + first + i, traits->block_values);
    }
}

/* Each alias may be converted by itself, here or by the loader. */
static clinfer_status spend(struct ctranslate2 *file, size_t count, size_t size,
                            clinfer_error *error)
{
    if (size > file->budget / count)
        return DAMAGED(file, error, "its aliases stand for far more weights than it holds");
    file->budget -= count * size;
    return CLINFER_OK;
}

/* The integers are the values times a scale, of which there is one for each row or one in all. */
static clinfer_status convert(struct ctranslate2 *file, const struct ctranslate2_variable *variable,
                              struct stored_tensor *tensor, clinfer_error *error)
{
    char name[MAX_NAME + sizeof "_scale"];
    snprintf(name, sizeof name, "%s_scale", variable->name);
    const struct ctranslate2_variable *scales = find(file, name);
    if (!scales) {
        snprintf(name, sizeof name, "%s_scale", variable->stored_name);
        scales = find(file, name);
    }
    size_t rows = tensor->shape.sizes[0], scale_count = scales ? shape_count(&scales->shape) : 0;
    if (!scales || tensor->shape.rank < 2 || storages[scales->storage].type == TYPE_NONE ||
        (scale_count != 1 && scale_count != rows))
        return DAMAGED(file, error, "%s has no scales that fit it", variable->name);
    size_t width = shape_count(&tensor->shape) / rows;
    bool keeps_codes = variable->storage == INT8 && tensor->shape.rank == 2 &&
                       width % type_traits(TYPE_Q8_0)->block_values == 0;
    tensor->type = keeps_codes ? TYPE_Q8_0 : TYPE_F32;
    size_t row_bytes = type_bytes(tensor->type, width);
    if (spend(file, rows, row_bytes, error) != CLINFER_OK)
        return CLINFER_ERROR_INPUT;
    unsigned char *out = arena_allocate(&file->checkpoint->arena, rows, row_bytes);
    if (!out)
        return FAIL_MEMORY(error, file->path);
    for (size_t row = 0; row < rows; row++) {
        float scale;
        type_decode(storages[scales->storage].type,
                    scales->data + row % scale_count * storages[scales->storage].size, 1, &scale);
        if (!(scale > 0))
            return DAMAGED(file, error, "%s is not positive", name);
        convert_row(variable, row * width, width, 1 / scale, tensor->type, out + row * row_bytes);
    }
    file_release_pages(variable->data, rows * width * storages[variable->storage].size);
    tensor->data = out;
    return CLINFER_OK;
}

static clinfer_status add_tensor(struct ctranslate2 *file,
                                 const struct ctranslate2_variable *variable, const char *suffix,
                                 clinfer_error *error)
{
    int stem = (int)(text_file_name(variable->name) - variable->name);
    char *name = arena_printf(&file->checkpoint->arena, "%.*s%s", stem, variable->name, suffix);
    for (char *slash = name; slash && (slash = strchr(slash, '/'));)
        *slash = '.';
    struct stored_tensor tensor = {
        .name = name,
        .file = file->path,
        .type = storages[variable->storage].type,
        .shape = variable->shape,
        .data = variable->data,
    };
    clinfer_status status =
        tensor.type == TYPE_NONE
            ? convert(file, variable, &tensor, error)
            : spend(file, shape_count(&tensor.shape), storages[variable->storage].size, error);
    tensor.type_name = type_traits(tensor.type)->name;
    return status == CLINFER_OK ? checkpoint_add(file->checkpoint, &tensor, error) : status;
}

clinfer_status ctranslate2_add_tensors(struct ctranslate2 *file, clinfer_error *error)
{
    static const char *const suffixes[][2] = {
        {"/weight", "weight"},
        {"/encodings", "weight"},
        {"/bias", "bias"},
        {"/gamma", "weight"},
        {"/beta", "bias"},
        {"layer_0/self_attention/relative_attention_bias", "relative_attention_bias.weight"}};
    const struct ctranslate2_variable *embedding = find(file, "decoder/embeddings/weight");
    clinfer_status status = CLINFER_OK;
    for (const struct ctranslate2_variable *at = file->variables;
         at < file->variables + file->count; at++) {
        bool is_tied = embedding && at != embedding && at->data == embedding->data &&
                       (strstr(at->name, "/embeddings") || strstr(at->name, "/projection/"));
        for (size_t i = 0; i < COUNT_OF(suffixes) && status == CLINFER_OK; i++) {
            if (text_ends(at->name, suffixes[i][0]) && !is_tied)
                status = add_tensor(file, at, suffixes[i][1], error);
        }
    }
    /* Out of an archive, they would stay in memory beside their conversions. */
    for (size_t i = 0; i < file->count; i++) {
        if (file->variables[i].storage == INT8 && file->variables[i].shape.rank == 2)
            memory_discard(file->variables[i].data, shape_count(&file->variables[i].shape));
    }
    return status == CLINFER_OK ? checkpoint_sort(file->checkpoint, error) : status;
}
