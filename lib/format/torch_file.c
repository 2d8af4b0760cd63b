#include "format/torch_file.h"

#include "base/mapping.h"
#include "base/text.h"
#include "format/file_kind.h"
#include "format/package.h"
#include "format/pickle.h"

#include <stdio.h>

#define MAX_TENSORS 4096
/* A tied embedding has up to four names. Each name may come to cost its size in memory. */
#define MAX_SHARING 8
#define ZIP_MAGIC "PK\x03\x04"
#define PLAIN_MAGIC "\x80\x02\x8a\x0a"
/* A magic number, a version and the sizes of C's types. */
#define PLAIN_HEADERS 3

/* The arguments that rebuild a tensor, and the tuple that names its storage. */
enum {
    STORAGE,
    OFFSET,
    SIZES,
    STRIDES,
    ARGUMENTS
};
enum {
    STORAGE_CLASS = 1,
    STORAGE_KEY,
    STORAGE_FIELDS
};

static const struct storage_class {
    const char *name;
    size_t size;
    enum type type;
} classes[] = {
    {"torch\nFloatStorage\n", 4, TYPE_F32},     {"torch\nHalfStorage\n", 2, TYPE_F16},
    {"torch\nBFloat16Storage\n", 2, TYPE_BF16}, {"torch\nLongStorage\n", 8, TYPE_NONE},
    {"torch\nByteStorage\n", 1, TYPE_NONE},     {"torch\nBoolStorage\n", 1, TYPE_NONE},
};

struct described {
    struct text_view name, key;
    const struct pickled *arguments;
    const struct storage_class *class;
    struct text_view storage;
};

struct torch_file {
    struct checkpoint *checkpoint;
    const char *path;
    struct text_view contents;
    struct described *tensors;
    size_t count;
};

static clinfer_status refuse(const struct torch_file *file, clinfer_error *error)
{
    error_set(error, CLINFER_ERROR_INPUT, file->path,
              "it is damaged, or not a plain dictionary of up to %d tensors", MAX_TENSORS);
    error_hint(error, "download it again, or save the model as safetensors");
    return CLINFER_ERROR_INPUT;
}

static bool describe(struct torch_file *file, struct text_view name, const struct pickled *call)
{
    if (call->count < ARGUMENTS || call->items[STORAGE].count < STORAGE_FIELDS ||
        file->count == MAX_TENSORS)
        return false;
    const struct pickled *storage = call->items[STORAGE].items;
    struct described tensor = {name, storage[STORAGE_KEY].text, call->items, NULL, {0}};
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        tensor.class =
            view_is(storage[STORAGE_CLASS].text, classes[i].name) ? &classes[i] : tensor.class;
    file->tensors[file->count++] = tensor;
    return tensor.class != NULL;
}

static bool read_descriptions(struct torch_file *file, struct reader *reader)
{
    struct pickled entries;
    bool sound = pickle_read(reader, &file->checkpoint->arena, &entries);
    for (size_t i = 1; sound && i < entries.count; i++) {
        const struct pickled *value = &entries.items[i];
        if (value->count &&
            view_starts_with(value->text, view_of("torch._utils\n_rebuild_parameter")))
            value = value->items;
        struct pickled call = *value;
        /* One with attributes: the function, a class, and the function's arguments. */
        if (call.count > 2 && view_is(call.text, "torch._tensor\n_rebuild_from_type_v2\n"))
            call = (struct pickled){PICKLED_CALL, 0, call.items[0].text, call.items[2].items,
                                    call.items[2].count};
        /* To pass over a tensor of another kind could lose a bias unnoticed. */
        if (call.kind == PICKLED_CALL && view_contains(call.text, view_of("\n_rebuild_")))
            sound = view_is(call.text, "torch._utils\n_rebuild_tensor_v2\n") &&
                    describe(file, entries.items[i - 1].text, &call);
    }
    return sound;
}

/* The storages follow a list of their keys, each after the number of its values. */
static bool read_plain(struct torch_file *file)
{
    struct reader reader = {(const unsigned char *)file->contents.data, file->contents.size, 0,
                            false};
    struct pickled keys;
    bool sound = true;
    for (size_t i = 0; sound && i < PLAIN_HEADERS; i++)
        sound = pickle_read(&reader, &file->checkpoint->arena, &keys);
    sound = sound && read_descriptions(file, &reader) &&
            pickle_read(&reader, &file->checkpoint->arena, &keys) && keys.count <= MAX_TENSORS;
    for (size_t i = 0; sound && i < keys.count; i++) {
        uint64_t values = reader_u64(&reader);
        struct text_view storage = {0};
        for (struct described *at = file->tensors; at < file->tensors + file->count; at++) {
            if (!view_equal(at->key, keys.items[i].text) || values > reader.size)
                continue;
            if (!storage.data) {
                storage.size = (size_t)values * at->class->size;
                storage.data = reader_take(&reader, storage.size);
            }
            at->storage = storage;
        }
        sound = storage.data != NULL;
    }
    return sound;
}

static bool locate(const struct torch_file *file, struct package *archive, const char *name,
                   struct text_view *member)
{
    uint64_t offset, size;
    if (!package_locate(archive, name, &offset, &size) || offset > file->contents.size ||
        size > file->contents.size - offset)
        return false;
    *member = view_slice(file->contents, (size_t)offset, (size_t)(offset + size));
    return true;
}

static bool read_archive(struct torch_file *file, struct package *archive)
{
    struct text_view pickle;
    bool sound = locate(file, archive, "data.pkl", &pickle) &&
                 read_descriptions(file, &(struct reader){(const unsigned char *)pickle.data,
                                                          pickle.size, 0, false});
    for (struct described *at = file->tensors; sound && at < file->tensors + file->count; at++) {
        char name[96];
        snprintf(name, sizeof name, "data/%.*s", VIEW_FORMAT(at->key));
        sound = locate(file, archive, name, &at->storage);
    }
    return sound;
}

/* As in checkpoints that came from TensorFlow, such as mT5's. */
static bool is_transposed(const struct described *own)
{
    const struct pickled *strides = &own->arguments[STRIDES];
    return strides->count == 2 && strides->items[0].number == 1 && strides->items[1].number > 1;
}

static bool transpose(struct arena *arena, size_t size, struct stored_tensor *tensor)
{
    size_t rows = tensor->shape.sizes[0], width = tensor->shape.sizes[1];
    const unsigned char *from = tensor->data;
    unsigned char *to = arena_allocate(arena, rows * width, size);
    for (size_t row = 0; to && row < rows; row++)
        for (size_t column = 0; column < width; column++)
            memcpy(to + (row * width + column) * size, from + (column * rows + row) * size, size);
    file_release_pages(from, rows * width * size);
    tensor->data = to;
    return to != NULL;
}

/* False unless its values lie within its storage, row by row or column by column. */
static bool place(const struct described *own, struct stored_tensor *tensor)
{
    const struct pickled *sizes = &own->arguments[SIZES], *strides = &own->arguments[STRIDES];
    size_t count = 1, room = own->storage.size / own->class->size;
    uint64_t offset = (uint64_t)own->arguments[OFFSET].number;
    if (sizes->count > MAX_RANK || strides->count != sizes->count || offset > room)
        return false;
    tensor->shape.rank = sizes->count;
    for (size_t turn = 0; turn < sizes->count; turn++) {
        size_t axis = is_transposed(own) ? turn : sizes->count - 1 - turn;
        uint64_t size = (uint64_t)sizes->items[axis].number;
        if (!size || size > room || (size > 1 && (uint64_t)strides->items[axis].number != count) ||
            !size_multiply(count, tensor->shape.sizes[axis] = (size_t)size, &count))
            return false;
    }
    if (count > room - offset)
        return false;
    tensor->data = (const unsigned char *)own->storage.data + offset * own->class->size;
    return true;
}

static clinfer_status add_tensors(struct torch_file *file, clinfer_error *error)
{
    clinfer_status status = CLINFER_OK;
    uint64_t named = 0;
    for (size_t i = 0; i < file->count && status == CLINFER_OK; i++) {
        const struct described *own = &file->tensors[i];
        if (own->class->type == TYPE_NONE)
            continue;
        struct stored_tensor tensor = {.name = arena_printf(&file->checkpoint->arena, "%.*s",
                                                            (int)size_min(own->name.size, 200),
                                                            own->name.size ? own->name.data : ""),
                                       .file = file->path,
                                       .type = own->class->type,
                                       .type_name = type_traits(own->class->type)->name};
        if (!place(own, &tensor))
            return refuse(file, error);
        named += shape_count(&tensor.shape) * own->class->size;
        if (named / MAX_SHARING > file->contents.size)
            return FAIL(error, CLINFER_ERROR_INPUT, file->path,
                        "damaged: its tensors stand for over %d times the weights that it holds",
                        MAX_SHARING);
        if (is_transposed(own) && !transpose(&file->checkpoint->arena, own->class->size, &tensor))
            return FAIL_MEMORY(error, file->path);
        status = checkpoint_add(file->checkpoint, &tensor, error);
    }
    return status == CLINFER_OK ? checkpoint_sort(file->checkpoint, error) : status;
}

clinfer_status torch_file_read(struct checkpoint *checkpoint, const char *path,
                               clinfer_error *error)
{
    struct mapping mapping;
    clinfer_status status = checkpoint_map(checkpoint, path, &mapping, error);
    if (status != CLINFER_OK)
        return status;
    struct torch_file file = {checkpoint,
                              path,
                              {(const char *)mapping.data, mapping.size},
                              arena_allocate(&checkpoint->arena, MAX_TENSORS, sizeof *file.tensors),
                              0};
    if (!file.tensors)
        return FAIL_MEMORY(error, path);
    bool sound = false;
    if (view_starts_with(file.contents, view_of(ZIP_MAGIC))) {
        struct package archive;
        status = package_open(checkpoint, path, "data.pkl", &archive, error);
        sound = status == CLINFER_OK && read_archive(&file, &archive);
        package_close(&archive);
    } else if (view_starts_with(file.contents, view_of(PLAIN_MAGIC))) {
        sound = read_plain(&file);
    } else if (file_kind_explain(path, mapping.data, mapping.size, "a PyTorch checkpoint", error)) {
        status = CLINFER_ERROR_INPUT;
    }
    return status != CLINFER_OK ? status : sound ? add_tensors(&file, error) : refuse(&file, error);
}
