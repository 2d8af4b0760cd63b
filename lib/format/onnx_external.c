/* Tensors kept in other files. A model must not read, and hand out, whatever its user can. */
#include "format/onnx_file.h"

#include "base/path.h"
#include "base/protobuf.h"
#include "format/file_kind.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

enum {
    TENSOR_EXTERNAL_ENTRY = 13,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};

/* The last value for `key`, or NULL. */
static const char *find_entry(struct onnx_file *file, struct reader message, const char *key)
{
    struct reader found = {0};
    for (struct field entry, field; protobuf_next(&message, &entry);) {
        struct reader name = {0}, value = {0};
        while (entry.number == TENSOR_EXTERNAL_ENTRY && protobuf_next(&entry.content, &field)) {
            if (field.number == ENTRY_KEY)
                name = field.content;
            else if (field.number == ENTRY_VALUE)
                value = field.content;
        }
        if (name.data && name.size == strlen(key) && memcmp(name.data, key, name.size) == 0)
            found = value;
    }
    return found.data ? arena_copy_text(&file->arena, (const char *)found.data, found.size) : NULL;
}

/* Leaves `*size` alone without a text. */
static bool parse_size(const char *text, size_t *size)
{
    if (!text)
        return true;
    for (*size = 0; *text >= '0' && *text <= '9'; text++) {
        if (!size_multiply(*size, 10, size) || !size_add(*size, (size_t)(*text - '0'), size))
            return false;
    }
    return !*text;
}

static bool is_within(const char *path, const char *folder, size_t length)
{
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

/* In the Hugging Face cache, the files of REPO/snapshots/COMMIT are links into REPO/blobs. */
static bool is_blob_of_snapshot(const char *path, const char *folder)
{
    for (const char *at = folder; (at = strstr(at, "/snapshots/")); at++) {
        size_t length = (size_t)(at - folder);
        if (is_within(path, folder, length) && strncmp(path + length, "/blobs/", 7) == 0)
            return true;
    }
    return false;
}

static bool climbs(const char *location)
{
    for (const char *at = location; (at = strstr(at, "..")); at++) {
        if ((at == location || at[-1] == '/') && (at[2] == '/' || !at[2]))
            return true;
    }
    return location[0] == '/';
}

static clinfer_status resolve(const struct onnx_file *file, const char *location,
                              char real[static PATH_MAX], clinfer_error *error)
{
    struct path beside = path_folder(file->path);
    char folder[PATH_MAX];
    if (!climbs(location)) {
        if (!realpath(path_of("%s.", beside.text).text, folder) ||
            !realpath(path_of("%s%s", beside.text, location).text, real)) {
            error_set(error, CLINFER_ERROR_INPUT, file->path, "its data file '%.400s': %s",
                      location, strerror(errno));
            error_hint(error, "put that file in the model's folder");
            return CLINFER_ERROR_INPUT;
        }
        if (is_within(real, folder, strlen(folder)) || is_blob_of_snapshot(real, folder))
            return CLINFER_OK;
    }
    return FAIL(error, CLINFER_ERROR_INPUT, file->path,
                "its data file '%.400s' is outside the model's folder", location);
}

static clinfer_status map_once(struct onnx_file *file, const char *location,
                               struct mapping *mapping, clinfer_error *error)
{
    for (size_t index = file->external_count; index-- > 0;) {
        *mapping = file->externals[index].mapping;
        if (strcmp(file->externals[index].location, location) == 0)
            return CLINFER_OK;
    }
    if (!array_reserve(&file->externals, &file->external_capacity, file->external_count + 1,
                       sizeof *file->externals))
        return FAIL_MEMORY(error, file->path);
    char real[PATH_MAX];
    clinfer_status status = resolve(file, location, real, error);
    if (status == CLINFER_OK)
        status = file_map(real, mapping, error);
    if (status == CLINFER_OK)
        file->externals[file->external_count++] = (struct onnx_external){location, *mapping};
    return status;
}

clinfer_status onnx_read_external(struct onnx_file *file, struct reader message, size_t size,
                                  struct onnx_tensor *tensor, clinfer_error *error)
{
    const char *location = find_entry(file, message, "location");
    size_t offset = 0, length = size;
    if (!location || !parse_size(find_entry(file, message, "offset"), &offset) ||
        !parse_size(find_entry(file, message, "length"), &length) || length != size)
        return FAIL(error, CLINFER_ERROR_INPUT, file->path,
                    "tensor '%.200s' has no valid location, offset and length in another file",
                    tensor->name);
    struct mapping mapping;
    clinfer_status status = map_once(file, location, &mapping, error);
    if (status != CLINFER_OK)
        return status;
    if (offset > mapping.size || size > mapping.size - offset)
        return file_kind_explain(location, mapping.data, mapping.size, "a model's data", error)
                   ? CLINFER_ERROR_INPUT
                   : file_truncated(location, mapping.size, tensor->name, error);
    tensor->array.data = mapping.data + offset;
    tensor->array.mapped = true;
    return CLINFER_OK;
}
