/* Only files that the hub's list names are deleted, in our own folder, and no link is followed. */
#include "api/required.h"
#include "io/hub/stores.h"

#include <unistd.h>

struct removal {
    struct fetch fetch;
    struct hub_name name;
    const char *given;
    struct path cache; /* of the repository, resolved */
    uint64_t freed;
    bool found;

    /* From the list of models. */
    const char *store;  /* of another program's that has it, as it was given */
    const char *sharer; /* of one that has it in another spelling */
    bool is_verbatim;   /* ours is listed just as it was given */
    bool is_listed;     /* as ours, in any spelling */
    size_t variants;    /* ours whose names go on with a quantisation or a file */
    struct path sample; /* one of those */
};

static clinfer_status delete_file(struct removal *removal, const char *path)
{
    struct path folder = path_resolved(path_folder(path).text);
    struct stat info;
    if (lstat(path, &info) != 0 ||
        !text_starts(path_of("%s/", folder.text).text, path_of("%s/", removal->cache.text).text))
        return CLINFER_OK;
    if (unlink(path) != 0)
        return FAIL_ERRNO(&removal->fetch, path);
    removal->found = true;
    removal->freed += S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0;
    while (strlen(folder.text) > strlen(removal->cache.text) && rmdir(folder.text) == 0)
        *strrchr(folder.text, '/') = '\0';
    return CLINFER_OK;
}

/* Those of `files` that are not `kept`, whole or begun. */
static clinfer_status delete_files(struct removal *removal, const char *folder, json_t *files,
                                   const json_t *kept)
{
    clinfer_status status = CLINFER_OK;
    const char *file;
    const json_t *entry;
    json_object_foreach(files, file, entry)
    {
        if (status || json_object_get(kept, file) || !path_is_confined(file))
            continue;
        status = delete_file(removal, path_of("%s/%s", folder, file).text);
        if (!status)
            status = delete_file(removal, path_of("%s/%s" PART_SUFFIX, folder, file).text);
    }
    return status;
}

/* Makes keys of `set` of the choice's files, and releases those. */
static void add_choice(json_t *set, struct choice *choice, const json_t *listed)
{
    choose_add_weights(listed, choice);
    for (size_t i = 0; i < json_array_size(choice->files); i++)
        json_object_set(set, json_string_value(json_array_get(choice->files, i)), json_null());
    json_decref(choice->files);
}

/* Sorts the files into those of the model and those that others need. */
static void sort_files(const struct removal *removal, json_t *present, json_t *listed,
                       json_t *doomed, json_t *kept)
{
    const struct hub_name *asked = &removal->name;
    /* A bare name is the folder that is listed under it, or else what a download would choose. */
    bool is_bare = !*asked->file && !*asked->quant && removal->is_listed;
    struct choice wanted, choice;
    bool is_chosen = choose_files(asked, listed, false, &wanted) && !is_bare;
    add_choice(is_chosen ? doomed : NULL, &wanted, listed);
    const char *file;
    const json_t *entry;
    json_object_foreach(present, file, entry)
    {
        struct hub_name name = {0};
        bool is_model = choose_name_for(file, present, listed, &name, &choice);
        bool is_it = is_bare ? !*name.file && !*name.quant
                             : is_chosen && strcmp(choice.target.text, wanted.target.text) == 0;
        add_choice(!is_model ? NULL : is_it ? doomed : kept, &choice, listed);
    }
}

static bool has_part(const char *folder)
{
    json_t *files = files_in(folder, MAX_FOLDER_DEPTH), *entry;
    const char *file;
    bool found = false;
    json_object_foreach(files, file, entry)
    {
        found |= text_ends(file, PART_SUFFIX);
    }
    json_decref(files);
    return found;
}

static clinfer_status remove_from_commit(struct removal *removal, const char *folder)
{
    struct path list = path_of("%s" LIST_SUFFIX, folder);
    json_t *listed = json_load_file(list.text, 0, NULL);
    json_t *present = files_in(folder, MAX_FOLDER_DEPTH);
    json_t *doomed = json_object(), *kept = json_object();
    sort_files(removal, present, listed, doomed, kept);
    clinfer_status status = present && doomed && kept
                                ? delete_files(removal, folder, doomed, kept)
                                : FAIL_MEMORY(removal->fetch.error, removal->given);
    /* With its last model go the settings and the records. */
    bool is_last = json_object_size(doomed) && !json_object_size(kept) && !has_part(folder);
    if (!status && is_last && removal->found) {
        status = delete_files(removal, folder, listed, NULL);
        unlink(path_of("%s" STAMPS_SUFFIX, folder).text);
        unlink(list.text);
    }
    json_decref(kept);
    json_decref(doomed);
    json_decref(present);
    json_decref(listed);
    return status;
}

static clinfer_status remove_from_cache(struct removal *removal)
{
    struct path cache = path_of_own_cache(removal->name.repository, removal->name.revision);
    if (access(cache.text, F_OK) != 0)
        return CLINFER_OK;
    removal->cache = path_resolved(cache.text);
    int lock = -1;
    clinfer_status status = fetch_lock(&removal->fetch, cache.text, &lock);
    json_t *files = files_in(cache.text, 0), *entry;
    const char *file;
    json_object_foreach(files, file, entry)
    {
        int stem = (int)strlen(file) - (int)strlen(LIST_SUFFIX);
        if (!status && text_ends(file, LIST_SUFFIX))
            status = remove_from_commit(removal, path_of("%s/%.*s", cache.text, stem, file).text);
    }
    json_decref(files);
    if (!status)
        unlink(path_of("%s/" LOCK_FILE, cache.text).text);
    if (lock >= 0)
        close(lock);
    size_t root = strlen(path_of_own_cache("", "").text);
    while (strlen(cache.text) > root && rmdir(cache.text) == 0)
        *strrchr(cache.text, '/') = '\0';
    return status;
}

static bool give_up_waiting(void *unused, const clinfer_source_progress *progress)
{
    (void)unused, (void)progress;
    return false;
}

static bool answers_to(const clinfer_source_entry *entry, const char *name)
{
    return ascii_strcasecmp(entry->name, name) == 0 ||
           ascii_strcasecmp(entry->name, path_of("%s:latest", name).text) == 0;
}

static void note_model(void *user, const clinfer_source_entry *entry)
{
    struct removal *removal = user;
    struct path spelled = name_spell(&removal->name);
    if (strcmp(entry->store, "clinfer") != 0) {
        if (answers_to(entry, removal->given))
            removal->store = entry->store;
        if (answers_to(entry, spelled.text))
            removal->sharer = entry->store;
    } else if (text_starts(entry->name, spelled.text)) {
        removal->is_verbatim |= strcmp(entry->name, removal->given) == 0;
        char next = entry->name[strlen(spelled.text)];
        removal->is_listed |= !next;
        if (next == ':' || next == '/') {
            removal->variants++;
            removal->sample = path_of("%s", entry->name);
        }
    }
}

static clinfer_status check_name(const struct removal *removal, clinfer_error *error)
{
    const char *name = removal->given;
    const char *store = removal->store || removal->is_listed ? removal->store : removal->sharer;
    if (removal->is_verbatim)
        return CLINFER_OK;
    if (store)
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "it is in the store of %s, so remove it with that program", store);
    if (access(name, F_OK) == 0) {
        error_set(error, CLINFER_ERROR_INPUT, name, "it is a path, not the name of a download");
        error_hint(error, "'clinfer list' has the names");
        return CLINFER_ERROR_INPUT;
    }
    if (removal->is_listed || removal->variants < 2)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, name, "%zu of its models are here", removal->variants);
    error_hint(error, "name one, such as %s", removal->sample.text);
    return CLINFER_ERROR_INPUT;
}

clinfer_status clinfer_source_remove(const char *name, uint64_t *freed, clinfer_error *error)
{
    RETURN_IF_NULL(error, name);
    RETURN_IF_NULL(error, freed);
    struct removal removal = {{.options.on_progress = give_up_waiting, .error = error},
                              .given = name};
    struct alias alias;
    const char *text = alias_find(name, CLINFER_SOURCE_ANY, &alias) ? alias.name.text : name;
    bool is_on_hub = name_parse(text, NULL, &removal.name, NULL) == CLINFER_OK;
    *freed = 0;
    clinfer_status status = clinfer_source_list(note_model, &removal, error);
    if (!status)
        status = check_name(&removal, error);
    if (!status && is_on_hub)
        status = remove_from_cache(&removal);
    *freed = removal.freed;
    if (status == CLINFER_CANCELLED)
        return FAIL(error, CLINFER_ERROR_FAILED, name,
                    "its repository is being downloaded from; try again after that");
    if (status || removal.found)
        return status;
    error_set(error, CLINFER_ERROR_INPUT, name, "clinfer has downloaded no such model");
    error_hint(error, "'clinfer list' has the names");
    return CLINFER_ERROR_INPUT;
}
