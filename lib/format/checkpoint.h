/* One view of a model's files: named tensors, mapped where they lie, and metadata. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/mapping.h"
#include "format/settings.h"
#include "tensor/shape.h"

#include <jansson.h>

enum checkpoint_format {
    FORMAT_OTHER, /* filled in by a reader that does not use checkpoint_open */
    FORMAT_GGUF,
    FORMAT_FOLDER, /* Hugging Face's: config.json and safetensors files */
};

struct stored_tensor {
    const char *name;
    const char *file;
    enum type type;        /* TYPE_NONE if we cannot read it; then only U8 has data */
    const char *type_name; /* in either case */
    struct shape shape;
    const unsigned char *data;
    bool repacked; /* by checkpoint_repack, into [outputs, inputs] in memory */
};

struct checkpoint {
    enum checkpoint_format format;
    const char *path; /* the first GGUF file, or the folder */
    json_t *metadata; /* config.json, or the GGUF keys less their long arrays */
    const char *metadata_path;
    struct stored_tensor *tensors; /* sorted by name */
    size_t tensor_count, tensor_capacity;
    struct gguf_array *arrays;
    size_t array_count, array_capacity;
    struct mapping *mappings;
    size_t mapping_count, mapping_capacity;
    bool metadata_only, is_adapter;
    struct arena arena;
};

/* `path` is a GGUF file (any part of a split one), a folder, or a safetensors or JSON file in one.
 * With `metadata_only` a folder needs no weights and no config.json. Close after a failure too. */
clinfer_status checkpoint_open(const char *path, bool metadata_only, struct checkpoint *checkpoint,
                               clinfer_error *error);
/* The same for an adapter, whose folder has adapter_config.json and adapter_model.safetensors. */
clinfer_status checkpoint_open_adapter(const char *path, struct checkpoint *checkpoint,
                                       clinfer_error *error);
void checkpoint_close(struct checkpoint *checkpoint);

/* Returns `status`, unless one of the files has changed since it was opened. Whatever reads the
 * tensors or arrays calls it before and after. */
clinfer_status checkpoint_confirm(const struct checkpoint *checkpoint, clinfer_status status,
                                  clinfer_error *error);

/* NULL if there is none. */
const struct stored_tensor *checkpoint_find(const struct checkpoint *checkpoint, const char *name);
/* The path of a file in a folder, which lasts as long as the checkpoint. NULL if out of memory. */
const char *checkpoint_file(struct checkpoint *checkpoint, const char *name);
/* The object in such a file, which the caller releases; NULL if there is no file. Sets `*path`
 * unless that is NULL. */
clinfer_status checkpoint_read_json(struct checkpoint *checkpoint, const char *name,
                                    json_t **object, const char **path, clinfer_error *error);

static inline struct settings checkpoint_settings(const struct checkpoint *checkpoint,
                                                  clinfer_error *latch)
{
    return (struct settings){
        .object = checkpoint->metadata, .source = checkpoint->metadata_path, .error = latch};
}

/* `named` is the file that the user gave, or NULL. It must last as long as the checkpoint. */
clinfer_status safetensors_read_folder(struct checkpoint *checkpoint, const char *named,
                                       clinfer_error *error);

/* For the readers of each format. A mapping lasts until the checkpoint is closed. */
clinfer_status checkpoint_map(struct checkpoint *checkpoint, const char *path,
                              struct mapping *mapping, clinfer_error *error);
clinfer_status checkpoint_add(struct checkpoint *checkpoint, const struct stored_tensor *tensor,
                              clinfer_error *error);
/* After the last is added. Refuses two of one name. */
clinfer_status checkpoint_sort(struct checkpoint *checkpoint, clinfer_error *error);
