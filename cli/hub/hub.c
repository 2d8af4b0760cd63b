/* Our cache holds OWNER/REPO/COMMIT/FILE, and beside each COMMIT the list of all its files, so
 * that the same choice can be made again without the network. A file gets its name only once it
 * is whole. The Hugging Face cache is read, and never written. */
#include "cli/hub/hub.h"

#include "cli/hub/aliases.h"
#include "cli/hub/choose.h"
#include "cli/hub/http.h"
#include "cli/hub/places.h"
#include "cli/report.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST_SUFFIX ".json"

enum {
    /* Beside the exit statuses: not everything is on this machine, and nothing was reported. */
    NOT_HERE = -1,
    MAX_FOLDER_DEPTH = 4,
};

/* A repository at one commit. */
struct snapshot {
    const struct hub_name *name;
    char commit[128];
    struct path folder;
    json_t *files; /* name -> {"size": bytes, "hash": name of the blob}; both optional */
    bool partial;  /* the hub may have more than `files` */
    bool online;   /* files that are missing may be fetched */
    bool announced;
};

static int fail_errno(const char *path)
{
    return report_failure(EXIT_FAILED, path, "%s", strerror(errno));
}

static int make_parents_in_cache(const char *path)
{
    if (path_make_parents(path))
        return EXIT_DONE;
    report_failure(EXIT_FAILED, *path ? path : "the model cache", "%s", strerror(errno));
    report_hint("XDG_CACHE_HOME sets where models are kept");
    return EXIT_FAILED;
}

static long long size_in(const json_t *entry)
{
    const json_t *size = json_object_get(entry, "size");
    return json_is_integer(size) ? json_integer_value(size) : -1;
}

static const char *hash_in(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "hash"));
}

static bool is_whole(const char *path, const json_t *entry)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
           (size_in(entry) < 0 || size_in(entry) == info.st_size);
}

static bool link_from_shared_cache(const struct snapshot *snapshot, const char *file,
                                   const json_t *entry, const char *path)
{
    struct path cache = path_of_shared_cache(snapshot->name->repository);
    struct path held = path_of("%s/snapshots/%s/%s", cache.text, snapshot->commit, file);
    const char *hash = hash_in(entry);
    if (!is_whole(held.text, entry) && hash && name_is_plain(hash, strlen(hash)))
        held = path_of("%s/blobs/%s", cache.text, hash);
    char absolute[PATH_MAX];
    if (!*cache.text || !is_whole(held.text, entry) || !realpath(held.text, absolute))
        return false;
    unlink(path);
    return symlink(absolute, path) == 0;
}

static int download(struct snapshot *snapshot, const char *file, const json_t *entry,
                    const char *path)
{
    if (!snapshot->announced)
        report_note("downloading %s into %s", snapshot->name->repository, snapshot->folder.text);
    snapshot->announced = true;
    struct path part = path_of("%s.part", path);
    int descriptor = open(part.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0)
        return fail_errno(path);
    const struct hub_file wanted = {snapshot->name->repository, snapshot->commit, file,
                                    size_in(entry), hash_in(entry)};
    int status = http_download(&wanted, descriptor);
    if (!status && (fsync(descriptor) != 0 || rename(part.text, path) != 0))
        status = fail_errno(path);
    close(descriptor);
    return status;
}

static int obtain_file(struct snapshot *snapshot, const char *file)
{
    const json_t *entry = json_object_get(snapshot->files, file);
    struct path path = path_of("%s/%s", snapshot->folder.text, file);
    if (entry && is_whole(path.text, entry))
        return EXIT_DONE;
    if (!snapshot->online)
        return NOT_HERE;
    if (!entry)
        return report_failure(EXIT_USAGE, snapshot->name->repository,
                              SHARD_INDEX " names '%s', which is not in the repository", file);
    int status = make_parents_in_cache(path.text);
    if (status || link_from_shared_cache(snapshot, file, entry, path.text))
        return status;
    return download(snapshot, file, entry, path.text);
}

static int obtain_shards(struct snapshot *snapshot, const char *index_file)
{
    struct path path = path_of("%s/%s", snapshot->folder.text, index_file);
    json_t *index = json_load_file(path.text, 0, NULL);
    json_t *shards = json_object_get(index, "weight_map"), *shard;
    int status = EXIT_DONE;
    if (!json_object_size(shards))
        status = snapshot->online ? report_failure(EXIT_USAGE, path.text, "it lists no weights")
                                  : NOT_HERE;
    struct path folder = path_folder(index_file);
    const char *tensor;
    json_object_foreach(shards, tensor, shard)
    {
        const char *file = json_is_string(shard) ? json_string_value(shard) : "";
        if (!status)
            status = obtain_file(snapshot, path_of("%s%s", folder.text, file).text);
    }
    json_decref(index);
    return status;
}

/* An ONNX file names each file of its weights in a pair of strings whose first is "location". */
static int obtain_locations(struct snapshot *snapshot, const char *file, const char *data,
                            size_t size)
{
    static const char key[] = "\x0a\x08location\x12";
    const char *end = data + size;
    int status = EXIT_DONE;
    while (!status && (data = memmem(data, (size_t)(end - data), key, strlen(key))) &&
           (data += strlen(key)) < end) {
        int length = (unsigned char)*data++;
        if (length > 127 && data < end)
            length += ((unsigned char)*data++ - 1) * 128;
        if (length > end - data)
            break;
        struct path named = path_of("%s%.*s", path_folder(file).text, length, data);
        if (snapshot->partial || json_object_get(snapshot->files, named.text))
            status = obtain_file(snapshot, named.text);
    }
    return status;
}

static int obtain_external_data(struct snapshot *snapshot, const char *file)
{
    struct path path = path_of("%s/%s", snapshot->folder.text, file);
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(path.text);
    off_t size = lseek(descriptor, 0, SEEK_END);
    int status = EXIT_DONE;
    if (size > 0) {
        char *data = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        status = data == MAP_FAILED ? fail_errno(path.text)
                                    : obtain_locations(snapshot, file, data, (size_t)size);
        if (data != MAP_FAILED)
            munmap(data, (size_t)size);
    }
    close(descriptor);
    return status;
}

/* Releases the snapshot's list of files. */
static int obtain_model(struct snapshot *snapshot, struct path *model)
{
    struct choice choice;
    int status = EXIT_DONE;
    if (!choose_files(snapshot->name, snapshot->files, snapshot->partial, &choice))
        status =
            snapshot->online ? choose_report_failure(snapshot->name, snapshot->files) : NOT_HERE;
    else if (!choice.files)
        status = report_no_memory();
    for (size_t i = 0; !status && i < json_array_size(choice.files); i++) {
        const char *file = json_string_value(json_array_get(choice.files, i));
        status = obtain_file(snapshot, file);
        if (!status && text_ends_with(file, SHARD_INDEX))
            status = obtain_shards(snapshot, file);
        if (!status && text_ends_with(file, ".onnx") && snapshot->name->kind != MODEL_VOICE)
            status = obtain_external_data(snapshot, file);
    }
    if (!status)
        *model = path_of("%s%s%s", snapshot->folder.text, *choice.target.text ? "/" : "",
                         choice.target.text);
    json_decref(choice.files);
    json_decref(snapshot->files);
    return status;
}

static int find_in_own_cache(const struct hub_name *name, struct path *model)
{
    struct path cache = path_of_own_cache(name->repository);
    DIR *folder = opendir(cache.text);
    if (!folder)
        return NOT_HERE;
    int status = NOT_HERE;
    for (const struct dirent *entry; status == NOT_HERE && (entry = readdir(folder));) {
        if (!text_ends_with(entry->d_name, LIST_SUFFIX))
            continue;
        int length = (int)(strlen(entry->d_name) - strlen(LIST_SUFFIX));
        struct snapshot snapshot = {
            .name = name,
            .folder = path_of("%s/%.*s", cache.text, length, entry->d_name),
            .files = json_load_file(path_of("%s/%s", cache.text, entry->d_name).text, 0, NULL),
        };
        status = obtain_model(&snapshot, model);
    }
    closedir(folder);
    return status;
}

/* `prefix` is empty or ends in a slash. */
static void list_folder(struct snapshot *snapshot, const char *prefix, int depth)
{
    DIR *folder = opendir(path_of("%s/%s", snapshot->folder.text, prefix).text);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct path file = path_of("%s%s", prefix, entry->d_name);
        if (is_whole(path_of("%s/%s", snapshot->folder.text, file.text).text, NULL))
            json_object_set_new(snapshot->files, file.text, json_object());
        else if (*entry->d_name != '.' && depth < MAX_FOLDER_DEPTH)
            list_folder(snapshot, path_of("%s/", file.text).text, depth + 1);
    }
    closedir(folder);
}

static int find_in_shared_cache(const struct hub_name *name, bool offline, struct path *model)
{
    struct path cache = path_of_shared_cache(name->repository);
    struct snapshot snapshot = {.name = name, .partial = !offline};
    if (!*cache.text ||
        !path_read_word(path_of("%s/refs/main", cache.text).text, snapshot.commit,
                        sizeof snapshot.commit) ||
        !name_is_plain(snapshot.commit, strlen(snapshot.commit)))
        return NOT_HERE;
    snapshot.folder = path_of("%s/snapshots/%s", cache.text, snapshot.commit);
    snapshot.files = json_object();
    list_folder(&snapshot, "", 0);
    return obtain_model(&snapshot, model);
}

/* Names that would leave the cache folder are left out, so they can never be chosen. */
static int read_description(const json_t *description, struct snapshot *snapshot)
{
    const char *commit = json_string_value(json_object_get(description, "sha"));
    const json_t *siblings = json_object_get(description, "siblings");
    if (!commit || !name_is_plain(commit, strlen(commit)) ||
        strlen(commit) >= sizeof snapshot->commit || !json_is_array(siblings)) {
        report_failure(EXIT_FAILED, snapshot->name->repository,
                       "the server's answer does not describe a repository");
        report_hint("check HF_ENDPOINT, and whether the network wants you to sign in");
        return EXIT_FAILED;
    }
    snprintf(snapshot->commit, sizeof snapshot->commit, "%s", commit);
    snapshot->files = json_object();
    for (size_t i = 0; i < json_array_size(siblings); i++) {
        const json_t *sibling = json_array_get(siblings, i);
        const char *file = json_string_value(json_object_get(sibling, "rfilename"));
        if (!file || !path_is_confined(file))
            continue;
        json_t *hash = json_object_get(json_object_get(sibling, "lfs"), "sha256");
        json_t *entry = json_pack("{s:O*, s:O*}", "size", json_object_get(sibling, "size"), "hash",
                                  hash ? hash : json_object_get(sibling, "blobId"));
        if (json_object_set_new(snapshot->files, file, entry) != 0)
            return report_no_memory();
    }
    return EXIT_DONE;
}

/* One process at a time downloads from a repository. The lock ends with the descriptor. */
static int lock_cache(const char *cache, int *descriptor)
{
    struct path path = path_of("%s/.lock", cache);
    int status = make_parents_in_cache(path.text);
    if (status)
        return status;
    *descriptor = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor < 0)
        return fail_errno(path.text);
    if (flock(*descriptor, LOCK_EX | LOCK_NB) == 0)
        return EXIT_DONE;
    report_note("waiting for another download into %s", cache);
    return flock(*descriptor, LOCK_EX) == 0 ? EXIT_DONE : fail_errno(path.text);
}

static int save_list(const struct snapshot *snapshot)
{
    struct path path = path_of("%s" LIST_SUFFIX, snapshot->folder.text);
    struct path part = path_of("%s.part", path.text);
    if (json_dump_file(snapshot->files, part.text, 0) != 0 || rename(part.text, path.text) != 0)
        return fail_errno(path.text);
    return EXIT_DONE;
}

static int find_on_hub(const struct hub_name *name, struct path *model)
{
    struct path cache = path_of_own_cache(name->repository);
    if (!*cache.text) {
        report_failure(EXIT_FAILED, name->repository, "there is no folder to download it into");
        report_hint("set HOME or XDG_CACHE_HOME");
        return EXIT_FAILED;
    }
    struct snapshot snapshot = {.name = name, .online = true};
    json_t *description;
    int lock = -1;
    int status = http_describe(name->repository, &description);
    if (!status)
        status = read_description(description, &snapshot);
    snapshot.folder = path_of("%s/%s", cache.text, snapshot.commit);
    if (!status)
        status = lock_cache(cache.text, &lock);
    if (!status)
        status = save_list(&snapshot);
    if (!status)
        status = obtain_model(&snapshot, model);
    else
        json_decref(snapshot.files);
    if (lock >= 0)
        close(lock);
    json_decref(description);
    return status;
}

static bool is_offline(void)
{
    const char *value = variable_text("HF_HUB_OFFLINE");
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

int hub_fetch(const char *name, const char *file, enum model_kind kind, bool vocabulary_only,
              char **path)
{
    struct hub_name parsed = {.kind = kind, .vocabulary_only = vocabulary_only}, spare = parsed;
    struct alias alias;
    bool is_short = alias_find(name, kind, &alias);
    struct path model = {""};
    int status = hub_name_parse(is_short ? alias.name.text : name, file, &parsed);
    if (!status)
        status = find_in_own_cache(&parsed, &model);
    if (status == NOT_HERE)
        status = find_in_shared_cache(&parsed, is_offline(), &model);
    if (status == NOT_HERE && *alias.spare.text && !hub_name_parse(alias.spare.text, file, &spare))
        status = find_in_shared_cache(&spare, is_offline(), &model);
    if (status == NOT_HERE && is_offline())
        status = report_failure(EXIT_USAGE, name, "not downloaded yet, and HF_HUB_OFFLINE is set");
    if (status == NOT_HERE)
        status = find_on_hub(&parsed, &model);
    if (status)
        return status;
    *path = strdup(model.text);
    return *path ? EXIT_DONE : report_no_memory();
}
