/* The flat cache that llama.cpp kept before it took Hugging Face's layout. A model is
 * OWNER_REPO_FILE with every slash made an underscore, and most have a
 * manifest=OWNER=REPO=TAG.json. */
#include "base/json.h"
#include "io/hub/stores.h"

#define MANIFEST "manifest="

static struct path replaced(const char *text, char old, char new)
{
    struct path path = path_of("%s", text);
    for (char *at = path.text; (at = strchr(at, old)); at++)
        *at = new;
    return path;
}

/* Underscores are common in repositories' names, so where one ends is told by a manifest, or by the
 * custom of ending it in GGUF. Empty if neither tells. */
static struct path repository_of(const char *file, json_t *files)
{
    const char *owner = strchr(file, '_'), *end = ascii_strcasestr(file, "GGUF_"), *other;
    struct path best = {""};
    if (end && owner < end)
        best = path_of("%.*s/%.*s", (int)(owner - file), file, (int)(strchr(end, '_') - owner - 1),
                       owner + 1);
    const json_t *entry;
    json_object_foreach(files, other, entry)
    {
        if (!text_starts(other, MANIFEST))
            continue;
        struct path start = path_folder(replaced(other + strlen(MANIFEST), '=', '/').text);
        size_t length = strlen(start.text);
        if (length > strlen(best.text) && text_starts(file, replaced(start.text, '/', '_').text))
            best = path_of("%.*s", (int)length - 1, start.text);
    }
    return best;
}

/* OWNER/REPO -> its files, as a snapshot has them. */
static json_t *read_cache(const char *cache)
{
    json_t *files = files_in(cache, 0), *repositories = json_object(), *entry;
    const char *file;
    json_object_foreach(files, file, entry)
    {
        struct path repository = repository_of(text_ends(file, ".gguf") ? file : "", files);
        if (!*repository.text)
            continue;
        if (!json_object_get(repositories, repository.text))
            json_object_set_new(repositories, repository.text, json_object());
        json_object_set(json_object_get(repositories, repository.text),
                        file + strlen(repository.text) + 1, entry);
    }
    json_decref(files);
    return repositories;
}

static struct path prefix_of(const char *cache, const char *repository)
{
    return path_of("%s/%s_", cache, replaced(repository, '/', '_').text);
}

void llama_cpp_list(struct inventory *inventory)
{
    struct path cache = path_of_llama_cpp_cache();
    json_t *repositories = read_cache(cache.text), *files;
    const char *repository;
    json_object_foreach(repositories, repository, files)
    {
        struct hub_name name = {0};
        if (!name_parse(repository, NULL, &name, NULL) && !*name.file)
            inventory_add_repository(inventory, &name, "llama.cpp",
                                     prefix_of(cache.text, repository).text, files, files);
    }
    json_decref(repositories);
}

/* What the hub gave for a name without a quantisation. */
static struct path default_file(const char *cache, const char *repository)
{
    struct path path =
        path_of("%s/" MANIFEST "%s=latest.json", cache, replaced(repository, '/', '=').text);
    json_t *manifest = json_load_file(path.text, 0, NULL);
    struct path file =
        path_of("%s", json_text_at(json_object_get(manifest, "ggufFile"), "rfilename"));
    json_decref(manifest);
    return file;
}

clinfer_status llama_cpp_find(struct fetch *fetch, const struct hub_name *name)
{
    if (*name->revision || !kind_admits(name->kind, CLINFER_SOURCE_LANGUAGE))
        return NOT_HERE;
    struct path cache = path_of_llama_cpp_cache();
    struct hub_name flat = *name;
    if (!*flat.file && !*flat.quant)
        STORE(flat.file, default_file(cache.text, name->repository).text);
    STORE(flat.file, replaced(flat.file, '/', '_').text);
    json_t *repositories = read_cache(cache.text);
    struct choice choice;
    bool found = choose_files(&flat, json_object_get(repositories, name->repository),
                              !fetch->options.offline, &choice);
    if (found)
        fetch->model =
            path_of("%s%s", prefix_of(cache.text, name->repository).text, choice.target.text);
    json_decref(choice.files);
    json_decref(repositories);
    return found ? CLINFER_OK : NOT_HERE;
}
