/* The safetensors files of a folder, sharded or not. */
#include "format/checkpoint.h"

#include "base/json_parse.h"
#include "base/reader.h"
#include "format/file_kind.h"
#include "format/json_file.h"

#include <unistd.h>

#define MAX_HEADER_BYTES 100000000 /* the format's own limit */

static bool read_size(const json_t *value, size_t *size)
{
    json_int_t number = json_integer_value(value);
    *size = (size_t)number;
    return json_is_integer(value) && number >= 0 && (uint64_t)number <= SIZE_MAX / 2;
}

static bool read_shape(const json_t *sizes, struct shape *shape)
{
    shape->rank = json_array_size(sizes);
    bool valid = json_is_array(sizes) && shape->rank <= MAX_RANK;
    for (size_t axis = 0; valid && axis < shape->rank; axis++)
        valid = read_size(json_array_get(sizes, axis), &shape->sizes[axis]);
    return valid;
}

/* `data` is at the end of the header, where offsets start. Tensors that shared bytes could take
 * any amount of memory once converted, so each takes its own from the `unclaimed`. */
static clinfer_status read_tensor(struct checkpoint *checkpoint, const char *path, const char *name,
                                  const json_t *entry, struct reader data, size_t *unclaimed,
                                  clinfer_error *error)
{
    struct stored_tensor tensor = {.file = path};
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *offsets = json_object_get(entry, "data_offsets");
    size_t begin, end, bytes;
    if (!dtype || !read_shape(json_object_get(entry, "shape"), &tensor.shape) ||
        !read_size(json_array_get(offsets, 0), &begin) ||
        !read_size(json_array_get(offsets, 1), &end) || begin > end)
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "damaged: tensor %.200s lacks a valid dtype, shape or data_offsets", name);
    reader_take(&data, begin);
    const unsigned char *values = reader_take(&data, end - begin);
    if (!values)
        return file_truncated(path, data.size, name, error);
    if (end - begin > *unclaimed)
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "damaged: its tensors overlap, and together have more bytes than the file");
    *unclaimed -= end - begin;

    enum type type = type_from_name(dtype);
    bool is_bytes = strcmp(dtype, "U8") == 0;
    if (is_bytes || (type != TYPE_NONE && !type_is_quantised(type))) {
        if (!shape_bytes(&tensor.shape, is_bytes ? TYPE_BOOL : type, &bytes) ||
            bytes != end - begin)
            return FAIL(error, CLINFER_ERROR_INPUT, path,
                        "damaged: the %zu bytes of tensor %.200s do not match its shape",
                        end - begin, name);
        tensor.type = type;
        tensor.data = values;
    }
    tensor.name = arena_copy_text(&checkpoint->arena, name, strlen(name));
    tensor.type_name = arena_copy_text(&checkpoint->arena, dtype, strlen(dtype));
    return checkpoint_add(checkpoint, &tensor, error);
}

static clinfer_status read_header(const char *path, struct reader *reader, json_t **header,
                                  clinfer_error *error)
{
    uint64_t size = reader_u64(reader);
    if (reader->failed || size > MAX_HEADER_BYTES) {
        if (file_kind_explain(path, reader->data, reader->size, "a safetensors file", error))
            return CLINFER_ERROR_INPUT;
        if (!reader->failed)
            return FAIL(error, CLINFER_ERROR_INPUT, path, "not a safetensors file");
    }
    const char *text = reader_take(reader, size);
    if (!text)
        return file_truncated(path, reader->size, "its header", error);
    json_error_t problem;
    *header = json_parse(text, (size_t)size, JSON_REJECT_DUPLICATES, &problem);
    if (json_ran_out(*header, &problem))
        return FAIL_MEMORY(error, path);
    if (!json_is_object(*header))
        return FAIL(error, CLINFER_ERROR_INPUT, path, "damaged: its header is no JSON object: %s",
                    *header ? "it is a list" : problem.text);
    return CLINFER_OK;
}

static clinfer_status read_file(struct checkpoint *checkpoint, const char *path,
                                clinfer_error *error)
{
    if (!path)
        return FAIL_MEMORY(error, checkpoint->path);
    struct mapping file;
    clinfer_status status = checkpoint_map(checkpoint, path, &file, error);
    if (status != CLINFER_OK)
        return status;
    struct reader reader = {.data = file.data, .size = file.size};
    json_t *header = NULL;
    status = read_header(path, &reader, &header, error);
    size_t unclaimed = reader.size - reader.position;
    for (void *at = json_object_iter(header); at && status == CLINFER_OK;
         at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "__metadata__") != 0)
            status = read_tensor(checkpoint, path, name, json_object_iter_value(at), reader,
                                 &unclaimed, error);
    }
    json_decref(header);
    return status;
}

static clinfer_status read_shards(struct checkpoint *checkpoint, const char *index_path,
                                  const json_t *index, clinfer_error *error)
{
    json_t *map = json_object_get(index, "weight_map");
    if (!json_object_size(map))
        return FAIL(error, CLINFER_ERROR_INPUT, index_path, "weight_map is missing or empty");
    json_t *seen = json_object();
    clinfer_status status = CLINFER_OK;
    for (void *at = json_object_iter(map); at && status == CLINFER_OK;
         at = json_object_iter_next(map, at)) {
        const char *shard = json_string_value(json_object_iter_value(at));
        if (!shard || strchr(shard, '/'))
            status =
                FAIL(error, CLINFER_ERROR_INPUT, index_path,
                     "tensor %.200s is not in a file of this folder", json_object_iter_key(at));
        else if (json_object_get(seen, shard))
            continue;
        else if (json_object_set_new(seen, shard, json_true()) != 0)
            status = FAIL_MEMORY(error, index_path);
        else
            status = read_file(checkpoint, checkpoint_file(checkpoint, shard), error);
    }
    json_decref(seen);
    return status;
}

clinfer_status safetensors_read_folder(struct checkpoint *checkpoint, const char *named,
                                       clinfer_error *error)
{
    const char *index_path = checkpoint_file(checkpoint, "model.safetensors.index.json");
    const char *single = checkpoint_file(checkpoint, "model.safetensors");
    if (!index_path || !single)
        return FAIL_MEMORY(error, checkpoint->path);
    bool sharded = access(index_path, F_OK) == 0;
    if (named && !(sharded && strstr(named, "-of-")))
        return read_file(checkpoint, named, error);
    if (!named && access(single, F_OK) == 0)
        return read_file(checkpoint, single, error);
    if (!sharded) {
        error_set(error, CLINFER_ERROR_INPUT, checkpoint->path,
                  "there is no model.safetensors or model.safetensors.index.json in this folder");
        error_hint(error, "PyTorch's .bin files are not read; for a .gguf file, name the file");
        return CLINFER_ERROR_INPUT;
    }
    json_t *index;
    clinfer_status status = json_file_read(index_path, true, &index, error);
    if (status == CLINFER_OK)
        status = read_shards(checkpoint, index_path, index, error);
    json_decref(index);
    return status;
}
