/* Finding an encoder's files. */
#include "base/text.h"
#include "model/encoder/encoder.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* NULL unless the file is there. */
static const char *file_in(struct encoder *encoder, const char *folder, const char *name)
{
    const char *path = arena_printf(&encoder->arena, "%s/%s", folder, name);
    return path && access(path, F_OK) == 0 ? path : NULL;
}

/* The folder's ONNX export, unless it has weights of its own. */
static const char *export_in(struct encoder *encoder, const char *folder)
{
    if (file_in(encoder, folder, "model.safetensors") ||
        file_in(encoder, folder, "model.safetensors.index.json"))
        return NULL;
    const char *path = file_in(encoder, folder, "model.onnx");
    return path ? path : file_in(encoder, folder, "onnx/model.onnx");
}

static const char *folder_of_export(struct encoder *encoder, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *own =
        slash ? arena_copy_text(&encoder->arena, path, size_max((size_t)(slash - path), 1)) : ".";
    if (!own || file_in(encoder, own, "config.json") || !file_in(encoder, own, "../config.json"))
        return own;
    return arena_printf(&encoder->arena, "%s/..", own);
}

static clinfer_status open_export(struct encoder *encoder, const char *path, const char *folder,
                                  clinfer_error *error)
{
    if (!path || !folder)
        return FAIL_MEMORY(error, "encoder");
    clinfer_status status =
        exported_load(path, &encoder->exported, &encoder->description.info.takes_images, error);
    if (status == CLINFER_OK)
        status = checkpoint_open(folder, true, &encoder->folder, error);
    if (status != CLINFER_OK || encoder->folder.metadata)
        return status;
    error_set(error, CLINFER_ERROR_INPUT, path,
              "there is no config.json beside it or one level up");
    error_hint(error, "copy the model's JSON files and vocabulary there, or use clinfer onnx");
    return CLINFER_ERROR_INPUT;
}

static clinfer_status open_files(struct encoder *encoder, const char *path, clinfer_error *error)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return FAIL(error, CLINFER_ERROR_INPUT, path, "%s", strerror(errno));
    if (text_ends(path, ".gguf"))
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "an encoder must be a Hugging Face folder or an ONNX export, not a GGUF file");
    bool is_folder = S_ISDIR(info.st_mode);
    const char *export = is_folder ? export_in(encoder, path) : NULL;
    if (export)
        return open_export(encoder, export, path, error);
    if (!is_folder && !text_ends(path, ".safetensors") && !text_ends(path, ".json"))
        return open_export(encoder, arena_copy_text(&encoder->arena, path, strlen(path)),
                           folder_of_export(encoder, path), error);
    clinfer_status status = checkpoint_open(path, false, &encoder->folder, error);
    if (status != CLINFER_OK)
        return status;
    return native_inspect(&encoder->folder, &encoder->description.info.takes_images, error);
}

#define COMMIT_DIGITS 40

/* The folder's name, or the repository's if the folder is a snapshot of one. */
static const char *name_of(struct encoder *encoder)
{
    char *path = realpath(encoder->folder.path, NULL);
    if (!path)
        return encoder->folder.path;
    char *snapshots = strstr(path, "/snapshots/");
    if (snapshots)
        *snapshots = '\0';
    /* clinfer's own downloads lie in REPO/COMMIT or REPO/@REVISION/COMMIT. */
    char *last = strrchr(path, '/');
    if (last && strlen(last + 1) == COMMIT_DIGITS &&
        strspn(last + 1, "0123456789abcdef") == COMMIT_DIGITS) {
        *last = '\0';
        last = strrchr(path, '/');
        if (last && last[1] == '@')
            *last = '\0';
    }
    const char *name = text_file_name(path);
    for (const char *dashes; snapshots && (dashes = strstr(name, "--"));)
        name = dashes + 2;
    name = arena_copy_text(&encoder->arena, name, strlen(name));
    free(path);
    return name ? name : encoder->folder.path;
}

clinfer_status encoder_load(const char *path, const clinfer_encoder_options *options,
                            struct encoder *encoder, clinfer_error *error)
{
    struct description *description = &encoder->description;
    clinfer_status status = open_files(encoder, path, error);
    if (status == CLINFER_OK)
        status = description_read(description, &encoder->folder, options, error);
    if (status != CLINFER_OK)
        return status;
    description->info.name = name_of(encoder);
    if (description->info.takes_images) {
        struct extent size = description->preprocess.result;
        encoder->batch.pixels = arena_allocate(
            &encoder->arena, size.width * size.height * CHANNELS * MAX_BATCH_IMAGES, sizeof(float));
        if (!encoder->batch.pixels)
            return FAIL_MEMORY(error, path);
    }
    if (encoder->exported.model)
        return exported_match(&encoder->exported, &encoder->folder, description, error);
    status = native_load(&encoder->folder, description, &encoder->batch, &encoder->native, error);
    return checkpoint_confirm(&encoder->folder, status, error);
}

clinfer_status encoder_start(struct encoder *encoder, struct scheduler *scheduler,
                             clinfer_error *error)
{
    struct exported *exported = &encoder->exported;
    return encoder->native
               ? native_start(encoder->native, scheduler, error)
               : onnx_session_create(exported->model, scheduler, &exported->session, error);
}

void encoder_stop(struct encoder *encoder)
{
    onnx_session_free(encoder->exported.session);
    encoder->exported.session = NULL;
}

void encoder_close(struct encoder *encoder)
{
    native_free(encoder->native);
    onnx_model_free(encoder->exported.model);
    free(encoder->exported.joined);
    free(encoder->spans);
    encoder_tokenizer_free(&encoder->description.tokenizer);
    checkpoint_close(&encoder->folder);
    arena_free(&encoder->arena);
}
