/* Models' names, and Ollama's store. */
#include "tests/fuzz/targets.h"

#include "base/sizes.h"
#include "io/hub/stores.h"

#include <clinfer/model.h>

#include <stdlib.h>

#define MANIFEST "manifests/host/owner/model/tag"

bool fuzz_name(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    if (!text)
        abort();
    struct alias alias;
    struct hub_name name = {0};
    alias_find(text, CLINFER_SOURCE_ANY, &alias);
    name_quantization(text);
    bool accepted = name_parse(text, NULL, &name, NULL) == CLINFER_OK;
    free(text);
    /* Each part becomes a path in the download folder. */
    const char *parts[] = {name.repository, name.revision, name.file};
    for (size_t i = 0; accepted && i < COUNT_OF(parts); i++)
        if (*parts[i] && !path_is_confined(parts[i]))
            abort();
    return accepted;
}

static void move(const char *name, const char *place)
{
    struct path path = path_of("%s/%s", scratch_folder(), place);
    if (!path_make_parents(path.text, 0700))
        abort();
    rename(path_of("%s/%s", scratch_folder(), name).text, path.text);
}

/* A bundle of "manifest" and the blobs "0" to "6", whose hashes are zeros and that digit. */
bool fuzz_ollama(const uint8_t *data, size_t size)
{
    bundle_unpack(data, size);
    move("manifest", MANIFEST);
    for (int i = 0; i <= 6; i++)
        move(path_of("%d", i).text, path_of("blobs/sha256-%064d", i).text);
    if (setenv("OLLAMA_MODELS", scratch_folder(), 1) != 0)
        abort();
    struct inventory inventory = {0};
    ollama_list(&inventory);
    free(inventory.models);

    const struct path paths[] = {path_of("blobs/sha256-%064d", 0), {MANIFEST}};
    const clinfer_model_options options = {.size = sizeof options, .vocabulary_only = true};
    bool accepted = inventory.count > 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        clinfer_model *model = NULL;
        accepted &= clinfer_model_load(path_of("%s/%s", scratch_folder(), paths[i].text).text,
                                       &options, &model, NULL) == CLINFER_OK;
        clinfer_model_free(model);
    }
    return accepted;
}
