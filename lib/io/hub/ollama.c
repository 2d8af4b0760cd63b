/* Ollama's store has manifests/HOST/NAMESPACE/MODEL/TAG, each a list of layers, which are the files
 * blobs/sha256-HASH. */
#include "base/json.h"
#include "io/hub/stores.h"

#define LAYER_TYPE "application/vnd.ollama.image."
#define DIGEST_PREFIX "sha256:"

struct manifest {
    struct path name, file, weights;
    char quantization[64];
    struct stat info; /* of the weights */
    bool has_adapter;
};

/* As `ollama list` has it, without the default host and namespace. Empty for a stray file. */
static struct path name_of(const char *file)
{
    const char *parts[4] = {file};
    for (size_t i = 1; i < 4; i++) {
        if (!(parts[i] = strchr(parts[i - 1], '/')))
            return (struct path){""};
        parts[i]++;
    }
    const char *start = parts[0];
    if (text_ends(path_of("%.*s", (int)(parts[1] - start), start).text, ".ollama.ai/"))
        start = text_starts(parts[1], "library/") ? parts[2] : parts[1];
    bool is_hub = text_starts(start, "huggingface.co/");
    start = is_hub ? parts[1] : start;
    return path_of("%s%.*s:%s", is_hub ? "hf.co/" : "", (int)(parts[3] - 1 - start), start,
                   parts[3]);
}

/* Empty unless the layer has a hash for a name. */
static struct path blob_of(const char *store, const json_t *layer)
{
    const char *digest = json_text_at(layer, "digest");
    if (!text_starts(digest, DIGEST_PREFIX) ||
        !digest_is(digest + strlen(DIGEST_PREFIX), DIGEST_SHA256))
        return (struct path){""};
    return path_of("%s/blobs/sha256-%s", store, digest + strlen(DIGEST_PREFIX));
}

/* False unless it has weights, and they are whole. */
static bool read_manifest(const char *store, const char *file, struct manifest *manifest)
{
    *manifest =
        (struct manifest){.name = name_of(file), .file = path_of("%s/manifests/%s", store, file)};
    json_t *root = json_load_file(manifest->file.text, 0, NULL);
    const json_t *layers = json_object_get(root, "layers");
    double size = 0;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *type = json_text_at(layer, "mediaType");
        manifest->has_adapter |= strcmp(type, LAYER_TYPE "adapter") == 0;
        if (strcmp(type, LAYER_TYPE "model") == 0 && !*manifest->weights.text) {
            manifest->weights = blob_of(store, layer);
            size = json_number_at(layer, "size");
        }
    }
    json_t *config = json_load_file(blob_of(store, json_object_get(root, "config")).text, 0, NULL);
    STORE(manifest->quantization, name_quantization(json_text_at(config, "file_type")).text);
    json_decref(config);
    json_decref(root);
    return *manifest->name.text && stat(manifest->weights.text, &manifest->info) == 0 &&
           S_ISREG(manifest->info.st_mode) && (size <= 0 || size == (double)manifest->info.st_size);
}

static json_t *manifests_in(const struct path *store)
{
    return files_in(*store->text ? path_of("%s/manifests", store->text).text : "", 3);
}

void ollama_list(struct inventory *inventory)
{
    struct path store;
    for (size_t i = 0; path_of_ollama_store(i, &store); i++) {
        json_t *files = manifests_in(&store), *entry;
        const char *file;
        json_object_foreach(files, file, entry)
        {
            struct manifest manifest;
            struct stored *model = read_manifest(store.text, file, &manifest)
                                       ? inventory_add(inventory, manifest.name.text, "ollama")
                                       : NULL;
            if (!model)
                continue;
            model->path = manifest.file;
            STORE(model->quantization, manifest.quantization);
            model->entry.bytes = (uint64_t)manifest.info.st_size;
            model->entry.modified = manifest.info.st_mtime;
            if (!manifest.has_adapter)
                model->entry.kind = kind_by_header(manifest.weights.text);
        }
        json_decref(files);
    }
}

static bool find_manifest(const struct path *store, const char *name, struct manifest *manifest)
{
    struct path tagged = path_of("%s%s", name, strchr(text_file_name(name), ':') ? "" : ":latest");
    json_t *files = manifests_in(store), *entry;
    const char *file;
    bool found = false;
    json_object_foreach(files, file, entry)
    {
        found = found || (ascii_strcasecmp(name_of(file).text, tagged.text) == 0 &&
                          read_manifest(store->text, file, manifest));
    }
    json_decref(files);
    return found;
}

clinfer_status ollama_find(struct fetch *fetch, const char *name)
{
    if (!kind_admits(fetch->options.kind, CLINFER_SOURCE_LANGUAGE))
        return NOT_HERE;
    struct path store;
    struct manifest manifest;
    for (size_t i = 0; path_of_ollama_store(i, &store); i++) {
        if (!find_manifest(&store, name, &manifest))
            continue;
        log_debug(&fetch->logger, "%s is Ollama's %s", name, manifest.weights.text);
        fetch->model = manifest.file;
        return CLINFER_OK;
    }
    return NOT_HERE;
}
