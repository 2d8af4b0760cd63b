#include "io/hub/hub.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct path snapshot_path(const struct snapshot *snapshot, const char *file)
{
    return path_of("%s%s%s", snapshot->folder.text, *file ? "/" : "", file);
}

/* `prefix` is empty or ends in a slash. In the Hugging Face cache each file is a link to a blob
 * that is named by its hash. */
static void add_files(json_t *files, const char *top, const char *prefix, int depth)
{
    DIR *folder = opendir(path_of("%s/%s", top, prefix).text);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct path file = path_of("%s%s", prefix, entry->d_name);
        struct path path = path_of("%s/%s", top, file.text), blob = {""};
        struct stat info;
        if (stat(path.text, &info) == 0 && S_ISREG(info.st_mode))
            json_object_set_new(files, file.text,
                                readlink(path.text, blob.text, sizeof blob.text - 1) > 0
                                    ? json_pack("{s:s}", "hash", text_file_name(blob.text))
                                    : json_object());
        else if (*entry->d_name != '.' && depth > 0)
            add_files(files, top, path_of("%s/", file.text).text, depth - 1);
    }
    closedir(folder);
}

json_t *files_in(const char *folder, int depth)
{
    json_t *files = json_object();
    if (*folder)
        add_files(files, folder, "", depth);
    return files;
}

long long snapshot_size(const struct snapshot *snapshot, const char *file)
{
    const json_t *size = json_object_get(json_object_get(snapshot->files, file), "size");
    return json_is_integer(size) ? json_integer_value(size) : -1;
}

const char *snapshot_hash(const struct snapshot *snapshot, const char *file)
{
    return json_string_value(json_object_get(json_object_get(snapshot->files, file), "hash"));
}

static bool is_whole(const char *path, long long size)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && (size < 0 || size == info.st_size);
}

static bool is_sound(struct snapshot *snapshot, const char *file, const char *path)
{
    if (access(path, F_OK) != 0)
        return false;
    /* In the Hugging Face cache only large files are checked, since people edit settings there. */
    bool checks = !snapshot->shared || digest_is(snapshot_hash(snapshot, file), DIGEST_SHA256);
    if (is_whole(path, snapshot_size(snapshot, file)) && (!checks || stamps_check(snapshot, file)))
        return true;
    snapshot->fetch->damaged = path_of("%s", path);
    return false;
}

static bool link_from_shared_cache(const struct snapshot *snapshot, const char *file,
                                   const char *path)
{
    struct path cache = path_of_shared_cache(snapshot->name->repository);
    struct path held = path_of("%s/snapshots/%s/%s", cache.text, snapshot->commit.text, file);
    const char *hash = snapshot_hash(snapshot, file);
    long long size = snapshot_size(snapshot, file);
    if (!is_whole(held.text, size) && hash && name_is_plain(hash, strlen(hash)))
        held = path_of("%s/blobs/%s", cache.text, hash);
    char absolute[PATH_MAX];
    if (!*cache.text || !is_whole(held.text, size) || !realpath(held.text, absolute))
        return false;
    /* Linking again would not mend a blob that has changed. */
    if (strcmp(path_resolved(path).text, absolute) == 0)
        return false;
    unlink(path);
    return symlink(absolute, path) == 0;
}

/* `preview` may be NULL. */
static clinfer_status obtain_file(struct snapshot *snapshot, const char *file,
                                  struct preview *preview)
{
    struct fetch *fetch = snapshot->fetch;
    bool is_listed = json_object_get(snapshot->files, file);
    struct path path = snapshot_path(snapshot, file);
    if (!is_listed || !is_sound(snapshot, file, path.text)) {
        if (fetch->cancelled || !snapshot->online)
            return fetch->cancelled ? CLINFER_CANCELLED : NOT_HERE;
        if (!is_listed)
            return FAIL(fetch->error, CLINFER_ERROR_INPUT, snapshot->name->repository,
                        SHARD_INDEX " names '%s', which is not in the repository", file);
        clinfer_status status = fetch_make_parents(fetch, path.text);
        if (status)
            return status;
        if (!link_from_shared_cache(snapshot, file, path.text) ||
            !is_sound(snapshot, file, path.text))
            return fetch->cancelled ? CLINFER_CANCELLED : download_file(snapshot, file, preview);
    }
    if (!preview)
        return CLINFER_OK;
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_ERRNO(fetch, path.text);
    clinfer_status status = preview_finish(preview, descriptor, fetch->error);
    close(descriptor);
    return status;
}

static clinfer_status obtain_shards(struct snapshot *snapshot, const char *index_file)
{
    struct path path = snapshot_path(snapshot, index_file);
    json_t *index = json_load_file(path.text, 0, NULL);
    json_t *shards = json_object_get(index, "weight_map"), *shard;
    clinfer_status status = CLINFER_OK;
    if (!json_object_size(shards))
        status = snapshot->online ? FAIL(snapshot->fetch->error, CLINFER_ERROR_INPUT, path.text,
                                         "it lists no weights")
                                  : NOT_HERE;
    struct path folder = path_folder(index_file);
    const char *tensor;
    json_object_foreach(shards, tensor, shard)
    {
        const char *file = json_is_string(shard) ? json_string_value(shard) : "";
        if (!status)
            status = obtain_file(snapshot, path_of("%s%s", folder.text, file).text, NULL);
    }
    json_decref(index);
    return status;
}

/* An ONNX file names each file of its weights in a pair of strings whose first is "location". */
static clinfer_status obtain_locations(struct snapshot *snapshot, const char *file,
                                       const char *data, size_t size)
{
    static const char key[] = "\x0a\x08location\x12";
    const char *end = data + size;
    clinfer_status status = CLINFER_OK;
    while (!status && (data = memmem(data, (size_t)(end - data), key, strlen(key))) &&
           (data += strlen(key)) < end) {
        int length = (unsigned char)*data++;
        if (length > 127 && data < end)
            length += ((unsigned char)*data++ - 1) * 128;
        if (length > end - data)
            break;
        struct path named = path_of("%s%.*s", path_folder(file).text, length, data);
        if (snapshot->partial || json_object_get(snapshot->files, named.text))
            status = obtain_file(snapshot, named.text, NULL);
    }
    return status;
}

static clinfer_status obtain_external_data(struct snapshot *snapshot, const char *file)
{
    struct path path = snapshot_path(snapshot, file);
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_ERRNO(snapshot->fetch, path.text);
    /* Not mapped: a file that is cut short meanwhile would raise SIGBUS. */
    enum {
        PIECE = 4 << 20,
        OVERLAP = 64 << 10, /* more than any location with its key */
    };
    char *data = malloc(PIECE);
    clinfer_status status =
        data ? CLINFER_OK : FAIL_MEMORY(snapshot->fetch->error, snapshot->name->repository);
    ssize_t size = PIECE;
    for (off_t at = 0; data && !status && size == PIECE; at += PIECE - OVERLAP) {
        size = pread(descriptor, data, PIECE, at);
        status = size < 0 ? FAIL_ERRNO(snapshot->fetch, path.text)
                          : obtain_locations(snapshot, file, data, (size_t)size);
    }
    free(data);
    close(descriptor);
    return status;
}

static clinfer_status obtain_choice(struct snapshot *snapshot, const struct choice *choice)
{
    if (!choice->files)
        return FAIL_MEMORY(snapshot->fetch->error, snapshot->name->repository);
    bool previews = snapshot->online && *choice->header.text && !snapshot->name->vocabulary_only;
    /* A model of one file is judged on the way. */
    struct preview preview = {snapshot->name, choice->header.text,
                              .stops = json_array_size(choice->files) > 1};
    clinfer_status status = previews ? obtain_file(snapshot, preview.file, &preview) : CLINFER_OK;
    for (size_t i = 0; !status && i < json_array_size(choice->files); i++) {
        const char *file = json_string_value(json_array_get(choice->files, i));
        status = obtain_file(snapshot, file, NULL);
        if (!status && text_ends(file, SHARD_INDEX))
            status = obtain_shards(snapshot, file);
        if (!status && text_ends(file, ".onnx") && snapshot->name->kind != CLINFER_SOURCE_VOICE)
            status = obtain_external_data(snapshot, file);
    }
    const char *projector =
        snapshot->name->pictures ? choose_projector(snapshot->files, choice->target.text) : NULL;
    return !status && projector ? obtain_file(snapshot, projector, NULL) : status;
}

clinfer_status snapshot_obtain_model(struct snapshot *snapshot)
{
    struct choice choice;
    clinfer_status status;
    for (bool again = true; again; json_decref(choice.files)) {
        bool chosen = choose_files(snapshot->name, snapshot->files, snapshot->partial, &choice);
        if (chosen)
            status = obtain_choice(snapshot, &choice);
        else
            status = snapshot->online
                         ? choose_explain(snapshot->name, snapshot->files, snapshot->fetch->error)
                         : NOT_HERE;
        again = chosen && status == NOT_HERE && snapshot->settles && choice.is_substitute;
        for (size_t i = 0; again && i < json_array_size(choice.files); i++)
            json_object_del(snapshot->files, json_string_value(json_array_get(choice.files, i)));
    }
    if (!status)
        snapshot->fetch->model = snapshot_path(snapshot, choice.target.text);
    json_decref(snapshot->files);
    json_decref(snapshot->stamps);
    return status;
}
