#include "format/checkpoint.h"

#include "base/text.h"
#include "base/watch.h"
#include "format/json_file.h"
#include "format/ollama.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Room for the keys of a GGUF file, with a vocabulary of several hundred thousand tokens. */
#define METADATA_BYTES (32 * MIB)

clinfer_status checkpoint_map(struct checkpoint *checkpoint, const char *path,
                              struct mapping *mapping, clinfer_error *error)
{
    if (!array_reserve(&checkpoint->mappings, &checkpoint->mapping_capacity,
                       checkpoint->mapping_count + 1, sizeof *mapping))
        return FAIL_MEMORY(error, path);
    clinfer_status status =
        file_map_start(path, checkpoint->metadata_only ? METADATA_BYTES : SIZE_MAX, mapping, error);
    if (status == CLINFER_OK)
        checkpoint->mappings[checkpoint->mapping_count++] = *mapping;
    return status;
}

clinfer_status checkpoint_confirm(const struct checkpoint *checkpoint, clinfer_status status,
                                  clinfer_error *error)
{
    for (size_t i = 0; i < checkpoint->mapping_count; i++) {
        clinfer_status change = watch_check(checkpoint->mappings[i].data, error);
        if (change != CLINFER_OK)
            return change;
    }
    return status;
}

clinfer_status checkpoint_add(struct checkpoint *checkpoint, const struct stored_tensor *tensor,
                              clinfer_error *error)
{
    if (!tensor->name || !tensor->type_name ||
        !array_reserve(&checkpoint->tensors, &checkpoint->tensor_capacity,
                       checkpoint->tensor_count + 1, sizeof *tensor))
        return FAIL_MEMORY(error, tensor->file);
    checkpoint->tensors[checkpoint->tensor_count++] = *tensor;
    return CLINFER_OK;
}

const char *checkpoint_file(struct checkpoint *checkpoint, const char *name)
{
    const char *folder = checkpoint->path;
    return arena_printf(&checkpoint->arena, "%s%s%s", folder, text_ends(folder, "/") ? "" : "/",
                        name);
}

clinfer_status checkpoint_read_json(struct checkpoint *checkpoint, const char *name,
                                    json_t **object, const char **path, clinfer_error *error)
{
    *object = NULL;
    const char *file = checkpoint_file(checkpoint, name);
    if (path)
        *path = file;
    return file ? json_file_read(file, false, object, error) : FAIL_MEMORY(error, checkpoint->path);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct stored_tensor *)a)->name, ((const struct stored_tensor *)b)->name);
}

const struct stored_tensor *checkpoint_find(const struct checkpoint *checkpoint, const char *name)
{
    const struct stored_tensor key = {.name = name};
    if (!checkpoint->tensor_count)
        return NULL;
    return bsearch(&key, checkpoint->tensors, checkpoint->tensor_count, sizeof key, compare_names);
}

clinfer_status checkpoint_sort(struct checkpoint *checkpoint, clinfer_error *error)
{
    struct stored_tensor *tensors = checkpoint->tensors;
    if (checkpoint->tensor_count)
        qsort(tensors, checkpoint->tensor_count, sizeof *tensors, compare_names);
    for (size_t i = 1; i < checkpoint->tensor_count; i++) {
        if (compare_names(&tensors[i - 1], &tensors[i]) == 0)
            return FAIL(error, CLINFER_ERROR_INPUT, tensors[i].file,
                        "damaged: there are two tensors named %.200s", tensors[i].name);
    }
    return CLINFER_OK;
}

static clinfer_status open_adapter_folder(struct checkpoint *checkpoint, const char *weights,
                                          clinfer_error *error)
{
    const char *config = checkpoint_file(checkpoint, "adapter_config.json");
    const char *usual = checkpoint_file(checkpoint, "adapter_model.safetensors");
    if (!config || !usual)
        return FAIL_MEMORY(error, checkpoint->path);
    checkpoint->metadata_path = config;
    clinfer_status status = json_file_read(config, true, &checkpoint->metadata, error);
    if (status == CLINFER_OK)
        status = safetensors_read_folder(checkpoint, weights ? weights : usual, error);
    if (status != CLINFER_OK && (access(config, F_OK) != 0 || access(usual, F_OK) != 0))
        error_hint(error, "name a .gguf adapter, or a folder with adapter_config.json and "
                          "adapter_model.safetensors; PyTorch's .bin files are not read");
    return status;
}

/* `weights` is the safetensors file that the user named, or NULL. */
static clinfer_status open_folder(struct checkpoint *checkpoint, const char *weights,
                                  clinfer_error *error)
{
    checkpoint->format = FORMAT_FOLDER;
    if (checkpoint->is_adapter)
        return open_adapter_folder(checkpoint, weights, error);
    clinfer_status status = checkpoint_read_json(checkpoint, "config.json", &checkpoint->metadata,
                                                 &checkpoint->metadata_path, error);
    if (status != CLINFER_OK || checkpoint->metadata_only)
        return status;
    if (!checkpoint->metadata) {
        error_set(error, CLINFER_ERROR_INPUT, weights ? weights : checkpoint->path,
                  "there is no config.json %s", weights ? "beside it" : "in this folder");
        error_hint(error, "name a .gguf file, or a folder with config.json, tokenizer.json and "
                          "safetensors files");
        return CLINFER_ERROR_INPUT;
    }
    return safetensors_read_folder(checkpoint, weights, error);
}

static clinfer_status open_folder_of(struct checkpoint *checkpoint, const char *file,
                                     clinfer_error *error)
{
    const char *slash = strrchr(file, '/');
    checkpoint->path =
        slash ? arena_copy_text(&checkpoint->arena, file, (size_t)(slash - file) + 1) : ".";
    if (!checkpoint->path)
        return FAIL_MEMORY(error, file);
    const char *weights = text_ends(file, ".safetensors") ? file : NULL;
    return open_folder(checkpoint, weights, error);
}

static clinfer_status open_path(const char *path, struct checkpoint *checkpoint,
                                clinfer_error *error)
{
    const char *kept = arena_copy_text(&checkpoint->arena, path, strlen(path));
    if (!kept)
        return FAIL_MEMORY(error, path);
    checkpoint->path = kept;

    struct stat info;
    bool exists = stat(path, &info) == 0;
    clinfer_status status;
    if (exists && S_ISDIR(info.st_mode))
        status = open_folder(checkpoint, NULL, error);
    else if (exists && (text_ends(path, ".safetensors") || text_ends(path, ".json")))
        status = open_folder_of(checkpoint, kept, error);
    else
        status = ollama_read(checkpoint, error);
    if (status == CLINFER_OK)
        status = checkpoint_sort(checkpoint, error);
    return status == CLINFER_OK ? ollama_adapt(checkpoint, error) : status;
}

clinfer_status checkpoint_open(const char *path, bool metadata_only, struct checkpoint *checkpoint,
                               clinfer_error *error)
{
    *checkpoint = (struct checkpoint){.metadata_only = metadata_only};
    return open_path(path, checkpoint, error);
}

clinfer_status checkpoint_open_adapter(const char *path, struct checkpoint *checkpoint,
                                       clinfer_error *error)
{
    *checkpoint = (struct checkpoint){.is_adapter = true};
    return open_path(path, checkpoint, error);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->mapping_count; i++)
        file_unmap(&checkpoint->mappings[i]);
    free(checkpoint->mappings);
    free(checkpoint->arrays);
    free(checkpoint->tensors);
    json_decref(checkpoint->metadata);
    arena_free(&checkpoint->arena);
    *checkpoint = (struct checkpoint){0};
}
