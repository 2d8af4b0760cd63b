#include "io/hub/snapshot.h"

#include "base/text.h"
#include "cli/support/report.h"
#include "io/hub/choose.h"
#include "io/hub/http.h"
#include "io/hub/places.h"
#include "io/hub/preview.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int fail_errno(const char *path)
{
    return report_failure(EXIT_FAILED, path, "%s", strerror(errno));
}

int make_parents_in_cache(const char *path)
{
    if (path_make_parents(path, 0777))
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

static bool is_sound(struct snapshot *snapshot, const char *file, const json_t *entry,
                     const char *path)
{
    if (access(path, F_OK) != 0)
        return false;
    /* In the Hugging Face cache only large files are checked, since people edit settings there. */
    bool checks = !snapshot->shared || digest_is(hash_in(entry), DIGEST_SHA256);
    if (is_whole(path, entry) &&
        (!checks || stamps_check(&snapshot->stamps, file, path, hash_in(entry))))
        return true;
    *snapshot->damaged = path_of("%s", path);
    return false;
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
    /* Linking again would not mend a blob that has changed. */
    if (strcmp(path_resolved(path).text, absolute) == 0)
        return false;
    unlink(path);
    return symlink(absolute, path) == 0;
}

/* With `only_preview`, the file stays a part. */
static int download(struct snapshot *snapshot, const char *file, struct preview *preview,
                    bool only_preview)
{
    if (!snapshot->announced)
        report_note("downloading %s into %s", snapshot->name->repository, snapshot->folder.text);
    snapshot->announced = true;
    struct path path = path_of("%s/%s", snapshot->folder.text, file);
    struct path part = path_of("%s.part", path.text);
    int descriptor = open(part.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0)
        return fail_errno(path.text);
    const json_t *entry = json_object_get(snapshot->files, file);
    const struct hub_file wanted = {snapshot->name->repository,
                                    snapshot->commit,
                                    file,
                                    size_in(entry),
                                    hash_in(entry),
                                    preview,
                                    strcmp(file, snapshot->previewed.text) == 0};
    if (only_preview)
        snapshot->previewed = path_of("%s", file);
    struct digest sha256;
    int status = only_preview ? http_download_start(&wanted, descriptor)
                              : http_download(&wanted, descriptor, &sha256);
    if (preview && preview->status != CLINFER_OK)
        unlink(part.text);
    if (!status && !only_preview) {
        if (fsync(descriptor) == 0 && rename(part.text, path.text) == 0)
            stamps_note(&snapshot->stamps, file, path.text, &sha256);
        else
            status = fail_errno(path.text);
    }
    close(descriptor);
    return status;
}

/* NOT_HERE unless the file is on this machine. While online, its folder then exists. */
static int find_file(struct snapshot *snapshot, const char *file)
{
    const json_t *entry = json_object_get(snapshot->files, file);
    struct path path = path_of("%s/%s", snapshot->folder.text, file);
    if (entry && is_sound(snapshot, file, entry, path.text))
        return EXIT_DONE;
    if (!snapshot->online)
        return NOT_HERE;
    if (!entry)
        return report_failure(EXIT_USAGE, snapshot->name->repository,
                              SHARD_INDEX " names '%s', which is not in the repository", file);
    int status = make_parents_in_cache(path.text);
    if (status)
        return status;
    return link_from_shared_cache(snapshot, file, entry, path.text) &&
                   is_sound(snapshot, file, entry, path.text)
               ? EXIT_DONE
               : NOT_HERE;
}

static int obtain_file(struct snapshot *snapshot, const char *file)
{
    int status = find_file(snapshot, file);
    return status == NOT_HERE && snapshot->online ? download(snapshot, file, NULL, false) : status;
}

/* A model of one file is judged on the way. */
static int preview_model(struct snapshot *snapshot, const struct choice *choice)
{
    struct preview preview = {.model = snapshot->name, .file = choice->header.text};
    int status = find_file(snapshot, preview.file);
    if (status)
        return status == NOT_HERE
                   ? download(snapshot, preview.file, &preview, json_array_size(choice->files) > 1)
                   : status;
    struct path path = path_of("%s/%s", snapshot->folder.text, preview.file);
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(path.text);
    status = preview_finish(&preview, descriptor);
    close(descriptor);
    return status;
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
    /* Not mapped: a file that is cut short meanwhile would raise SIGBUS. */
    enum {
        PIECE = 4 << 20,
        OVERLAP = 64 << 10, /* more than any location with its key */
    };
    char *data = malloc(PIECE);
    int status = data ? EXIT_DONE : report_no_memory();
    ssize_t size = PIECE;
    for (off_t at = 0; data && !status && size == PIECE; at += PIECE - OVERLAP) {
        size = pread(descriptor, data, PIECE, at);
        status =
            size < 0 ? fail_errno(path.text) : obtain_locations(snapshot, file, data, (size_t)size);
    }
    free(data);
    close(descriptor);
    return status;
}

static int obtain_choice(struct snapshot *snapshot, const struct choice *choice)
{
    if (!choice->files)
        return report_no_memory();
    bool previews = snapshot->online && *choice->header.text && !snapshot->name->vocabulary_only;
    int status = previews ? preview_model(snapshot, choice) : EXIT_DONE;
    for (size_t i = 0; !status && i < json_array_size(choice->files); i++) {
        const char *file = json_string_value(json_array_get(choice->files, i));
        status = obtain_file(snapshot, file);
        if (!status && text_ends(file, SHARD_INDEX))
            status = obtain_shards(snapshot, file);
        if (!status && text_ends(file, ".onnx") && snapshot->name->kind != MODEL_VOICE)
            status = obtain_external_data(snapshot, file);
    }
    return status;
}

int snapshot_obtain_model(struct snapshot *snapshot, struct path *model)
{
    struct choice choice;
    int status;
    for (bool again = true; again; json_decref(choice.files)) {
        bool chosen = choose_files(snapshot->name, snapshot->files, snapshot->partial, &choice);
        if (chosen)
            status = obtain_choice(snapshot, &choice);
        else
            status = snapshot->online ? choose_report_failure(snapshot->name, snapshot->files)
                                      : NOT_HERE;
        again = chosen && status == NOT_HERE && snapshot->settles && choice.is_substitute;
        for (size_t i = 0; again && i < json_array_size(choice.files); i++)
            json_object_del(snapshot->files, json_string_value(json_array_get(choice.files, i)));
    }
    if (!status)
        *model = path_of("%s%s%s", snapshot->folder.text, *choice.target.text ? "/" : "",
                         choice.target.text);
    json_decref(snapshot->files);
    json_decref(snapshot->stamps.files);
    return status;
}
