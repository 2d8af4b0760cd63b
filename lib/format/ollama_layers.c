#include "format/ollama.h"

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "format/gguf.h"
#include "format/json_file.h"

#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>

#define LAYER_TYPE "application/vnd.ollama.image."
#define MANIFESTS "/manifests/*/*/*/*"
#define MAX_TEXT_BYTES (4 * MIB)

struct manifest {
    struct path store;
    json_t *root;
};

/* Empty if there is no such layer, or no hash names it. */
static struct path blob_of(const struct manifest *manifest, const char *kind)
{
    const json_t *layers = json_object_get(manifest->root, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *type = json_text_at(json_array_get(layers, i), "mediaType");
        const char *digest = json_text_at(json_array_get(layers, i), "digest");
        if (text_starts(type, LAYER_TYPE) && strcmp(type + strlen(LAYER_TYPE), kind) == 0 &&
            text_starts(digest, "sha256:") && !strchr(digest, '/'))
            return path_of("%s/blobs/sha256-%s", manifest->store.text, digest + strlen("sha256:"));
    }
    return (struct path){""};
}

/* What precedes the last `count` names, if that is where `pattern` matches. */
static bool find_store(const char *path, const char *pattern, size_t count, struct path *store)
{
    struct path folder = path_resolved(path_of("%s.", path_folder(path).text).text);
    *store = path_of("%s/%s", folder.text, text_file_name(path));
    size_t size = strlen(store->text);
    while (size > 0 && count > 0)
        count -= store->text[--size] == '/';
    bool matches = fnmatch(pattern, store->text + size, FNM_PATHNAME) == 0;
    store->text[size] = '\0';
    return matches;
}

/* A model made from another shares its weights, and is younger. */
static void find_oldest(const char *blob, struct manifest *oldest)
{
    struct bytes pattern = {0};
    for (const char *at = oldest->store.text; *at; at++)
        bytes_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    glob_t found = {0};
    if (bytes_append_text(&pattern, MANIFESTS))
        glob(pattern.data, 0, NULL, &found);
    time_t since = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat info;
        struct manifest other = {oldest->store, NULL};
        if (stat(found.gl_pathv[i], &info) == 0 && S_ISREG(info.st_mode) &&
            (!oldest->root || info.st_mtime < since))
            json_file_read(found.gl_pathv[i], false, &other.root, NULL);
        if (strcmp(text_file_name(blob_of(&other, "model").text), text_file_name(blob)) == 0 &&
            !*blob_of(&other, "adapter").text) {
            json_decref(oldest->root);
            oldest->root = json_incref(other.root);
            since = info.st_mtime;
        }
        json_decref(other.root);
    }
    globfree(&found);
    bytes_free(&pattern);
}

static json_t *read_text(const struct manifest *manifest, const char *kind, clinfer_error *latch)
{
    struct path blob = blob_of(manifest, kind);
    struct bytes text = {0};
    json_t *string = NULL;
    if (*blob.text && !latched(latch) &&
        file_read(blob.text, MAX_TEXT_BYTES, &text, latch) == CLINFER_OK && text.size &&
        !(string = json_from_bytes(text.data, text.size)))
        LATCH_MEMORY(latch, blob.text);
    bytes_free(&text);
    return string;
}

/* Takes `value` over, and passes over NULL. */
static void set(struct checkpoint *checkpoint, const char *key, json_t *value, clinfer_error *latch)
{
    if (value && json_object_set_new(checkpoint->metadata, key, value) != 0)
        LATCH_MEMORY(latch, checkpoint->path);
}

/* The publisher's own template comes first. A bare prompt is what stands for none. */
static void add_template(struct checkpoint *checkpoint, const struct manifest *manifest,
                         clinfer_error *latch)
{
    if (json_object_get(checkpoint->metadata, "tokenizer.chat_template"))
        return;
    json_t *source = read_text(manifest, "template", latch);
    if (source && strcmp(json_string_value(source), "{{ .Prompt }}") != 0)
        set(checkpoint, "tokenizer.chat_template", json_incref(source), latch);
    json_decref(source);
}

static void add_messages(struct checkpoint *checkpoint, const struct manifest *manifest,
                         clinfer_error *latch)
{
    json_t *system = read_text(manifest, "system", latch), *given = NULL, *messages = json_array();
    struct path blob = blob_of(manifest, "messages");
    if (*blob.text && !latched(latch))
        json_file_read_list(blob.text, &given, latch);
    if (system)
        json_append(&messages, json_pack("{s:s, s:o}", "role", "system", "content", system));
    if (!messages || (given && json_array_extend(messages, given) != 0))
        LATCH_MEMORY(latch, checkpoint->path);
    set(checkpoint, OLLAMA_MESSAGES, messages, latch);
    json_decref(given);
}

static void add_parameters(struct checkpoint *checkpoint, const struct manifest *manifest,
                           clinfer_error *latch)
{
    static const char *const keys[][2] = {
        {"stop", OLLAMA_STOPS},
        {"temperature", "general.sampling.temp"},
        {"top_k", "general.sampling.top_k"},
        {"top_p", "general.sampling.top_p"},
        {"min_p", "general.sampling.min_p"},
        {"repeat_penalty", "general.sampling.penalty_repeat"},
        {"repeat_last_n", "general.sampling.penalty_last_n"},
    };
    struct path blob = blob_of(manifest, "params");
    json_t *parameters = NULL;
    if (*blob.text && !latched(latch))
        json_file_read(blob.text, true, &parameters, latch);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        set(checkpoint, keys[i][1], json_incref(json_object_get(parameters, keys[i][0])), latch);
    json_decref(parameters);
}

static clinfer_status open_manifest(struct checkpoint *checkpoint, struct manifest *manifest,
                                    clinfer_error *error)
{
    const char *path = checkpoint->path;
    clinfer_status status = json_file_read(path, true, &manifest->root, error);
    if (status != CLINFER_OK)
        return status;
    struct path weights = blob_of(manifest, "model");
    if (*blob_of(manifest, "adapter").text)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "Ollama applies an adapter to it; name the model that it was made from");
    if (!*weights.text)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, path,
                    "this manifest lists no GGUF weights; name a model that has them");
    checkpoint->path = arena_printf(&checkpoint->arena, "%s", weights.text);
    return checkpoint->path ? CLINFER_OK : FAIL_MEMORY(error, path);
}

clinfer_status ollama_read(struct checkpoint *checkpoint, clinfer_error *error)
{
    struct manifest manifest = {0};
    clinfer_error latch = {0};
    if (!text_ends(checkpoint->path, ".gguf") &&
        find_store(checkpoint->path, MANIFESTS, 5, &manifest.store))
        open_manifest(checkpoint, &manifest, &latch);
    else if (find_store(path_resolved(checkpoint->path).text, "/blobs/sha256-*", 2,
                        &manifest.store))
        find_oldest(path_resolved(checkpoint->path).text, &manifest);
    if (!latched(&latch))
        gguf_read(checkpoint, &latch);
    /* Only a manifest may name other files. */
    json_object_del(checkpoint->metadata, OLLAMA_PROJECTOR);
    if (!latched(&latch) && manifest.root) {
        add_template(checkpoint, &manifest, &latch);
        add_messages(checkpoint, &manifest, &latch);
        add_parameters(checkpoint, &manifest, &latch);
        set(checkpoint, OLLAMA_PROJECTOR, json_string_nocheck(blob_of(&manifest, "projector").text),
            &latch);
    }
    json_decref(manifest.root);
    return latch_report(&latch, error);
}
