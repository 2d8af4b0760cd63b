#include "model/language/preview.h"

#include "base/json_parse.h"
#include "base/text.h"
#include "format/gguf.h"
#include "format/ollama.h"
#include "model/encoder/native.h"
#include "model/language/config.h"
#include "model/layers/loader.h"
#include "model/translate/network.h"

#include <stdlib.h>

static void check_language_model(const struct checkpoint *checkpoint, clinfer_error *problem)
{
    struct config *config = malloc(sizeof *config);
    if (config)
        config_read(checkpoint, config, problem);
    free(config);
}

static void check_gguf(struct checkpoint *checkpoint, const void *data, size_t size,
                       bool *wants_more, clinfer_error *problem)
{
    struct stored_tensor unreadable = {0};
    if (gguf_read_header(checkpoint, data, size, &unreadable, wants_more, problem) == CLINFER_OK &&
        ollama_adapt(checkpoint, problem) == CLINFER_OK)
        check_language_model(checkpoint, problem);
    const char *name =
        json_string_value(json_object_get(checkpoint->metadata, "general.architecture"));
    if (name)
        architecture_find(name, false, checkpoint->path, problem);
    if (unreadable.name && !latched(problem)) {
        struct loader loader = {.checkpoint = checkpoint};
        loader_check(&loader, &unreadable, unreadable.shape);
        *problem = loader.error;
    }
}

static void check_folder(const struct checkpoint *folder, struct model_uses uses,
                         clinfer_error *problem)
{
    const char *type = json_string_value(json_object_get(folder->metadata, "model_type"));
    bool takes_images;
    if (!type || (uses.speech && strcmp(type, "whisper") == 0) ||
        (uses.encoder && native_inspect(folder, &takes_images, problem) == CLINFER_OK))
        return;
    if (uses.translation && seq2seq_check_type(type, folder->path, problem) == CLINFER_OK) {
        *problem = (clinfer_error){0};
    } else if (uses.language) {
        *problem = (clinfer_error){0};
        check_language_model(folder, problem);
    } else if (uses.speech) {
        error_set(problem, CLINFER_ERROR_UNSUPPORTED, folder->path,
                  "this is not a Whisper model: its model_type is \"%.80s\"", type);
    }
}

clinfer_status model_preview(const char *name, const void *data, size_t size,
                             struct model_uses uses, bool *wants_more, clinfer_error *error)
{
    struct checkpoint checkpoint = {.path = name, .metadata_path = name, .format = FORMAT_FOLDER};
    clinfer_error problem = {0};
    *wants_more = false;
    if (text_ends(name, ".json")) {
        checkpoint.metadata = json_parse(data, size, 0, &(json_error_t){0});
        *wants_more = !checkpoint.metadata;
        check_folder(&checkpoint, uses, &problem);
    } else if (uses.language) {
        check_gguf(&checkpoint, data, size, wants_more, &problem);
    } else {
        error_set(&problem, CLINFER_ERROR_UNSUPPORTED, name,
                  "a GGUF file can only be run as a language model");
    }
    checkpoint_close(&checkpoint);
    return problem.status == CLINFER_ERROR_UNSUPPORTED ? latch_report(&problem, error) : CLINFER_OK;
}
