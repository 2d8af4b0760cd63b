/* Our cache holds OWNER/REPO/COMMIT/FILE, or OWNER/REPO/@REVISION/COMMIT/FILE for any revision but
 * main. Beside each COMMIT are the list of all its files, so that the same choice can be made again
 * without the network, and their stamps. The Hugging Face cache is read, and never written. */
#include "io/hub/hub.h"

#include "base/text.h"
#include "cli/support/report.h"
#include "io/hub/aliases.h"
#include "io/hub/http.h"
#include "io/hub/places.h"
#include "io/hub/snapshot.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST_SUFFIX ".json"
#define STAMPS_SUFFIX ".stamps"

enum {
    MAX_FOLDER_DEPTH = 4,
};

struct search {
    struct path model;
    struct path damaged;     /* a file that would have served, had it not changed */
    struct path unreachable; /* why the hub is */
};

static int find_in_own_cache(const struct hub_name *name, bool settles, struct search *search)
{
    struct path cache = path_of_own_cache(name->repository, name->revision);
    DIR *folder = opendir(cache.text);
    if (!folder)
        return NOT_HERE;
    int status = NOT_HERE;
    for (const struct dirent *entry; status == NOT_HERE && (entry = readdir(folder));) {
        if (!text_ends(entry->d_name, LIST_SUFFIX))
            continue;
        int length = (int)(strlen(entry->d_name) - strlen(LIST_SUFFIX));
        struct snapshot snapshot = {
            .name = name,
            .folder = path_of("%s/%.*s", cache.text, length, entry->d_name),
            .files = json_load_file(path_of("%s/%s", cache.text, entry->d_name).text, 0, NULL),
            .stamps.path = path_of("%s/%.*s" STAMPS_SUFFIX, cache.text, length, entry->d_name),
            .settles = settles,
            .damaged = &search->damaged,
        };
        status = snapshot_obtain_model(&snapshot, &search->model);
    }
    closedir(folder);
    return status;
}

/* `prefix` is empty or ends in a slash. Each file is a link to a blob that is named by its hash. */
static void list_folder(struct snapshot *snapshot, const char *prefix, int depth)
{
    DIR *folder = opendir(path_of("%s/%s", snapshot->folder.text, prefix).text);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct path file = path_of("%s%s", prefix, entry->d_name);
        struct path path = path_of("%s/%s", snapshot->folder.text, file.text), blob = {""};
        struct stat info;
        if (stat(path.text, &info) == 0 && S_ISREG(info.st_mode))
            json_object_set_new(snapshot->files, file.text,
                                readlink(path.text, blob.text, sizeof blob.text - 1) > 0
                                    ? json_pack("{s:s}", "hash", text_file_name(blob.text))
                                    : json_object());
        else if (*entry->d_name != '.' && depth < MAX_FOLDER_DEPTH)
            list_folder(snapshot, path_of("%s/", file.text).text, depth + 1);
    }
    closedir(folder);
}

static int find_in_shared_cache(const struct hub_name *name, struct search *search)
{
    struct path cache = path_of_shared_cache(name->repository);
    struct snapshot snapshot = {
        .name = name, .shared = true, .partial = !hub_is_offline(), .damaged = &search->damaged};
    struct path ref = path_of("%s/refs/%s", cache.text, *name->revision ? name->revision : "main");
    if (digest_is(name->revision, DIGEST_GIT_BLOB))
        memcpy(snapshot.commit, name->revision, strlen(name->revision));
    else if (!path_read_word(ref.text, snapshot.commit, sizeof snapshot.commit))
        return NOT_HERE;
    if (!*cache.text || !name_is_plain(snapshot.commit, strlen(snapshot.commit)))
        return NOT_HERE;
    snapshot.folder = path_of("%s/snapshots/%s", cache.text, snapshot.commit);
    struct path own = path_of_own_cache(name->repository, "");
    if (*own.text)
        snapshot.stamps.path = path_of("%s/%s.shared" STAMPS_SUFFIX, own.text, snapshot.commit);
    snapshot.files = json_object();
    list_folder(&snapshot, "", 0);
    return snapshot_obtain_model(&snapshot, &search->model);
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

static int find_on_hub(const struct hub_name *name, struct search *search)
{
    struct path cache = path_of_own_cache(name->repository, name->revision);
    if (!*cache.text) {
        report_failure(EXIT_FAILED, name->repository, "there is no folder to download it into");
        report_hint("set HOME or XDG_CACHE_HOME");
        return EXIT_FAILED;
    }
    struct snapshot snapshot = {.name = name, .online = true, .damaged = &search->damaged};
    json_t *description;
    int lock = -1;
    int status = http_describe(name, &description, &search->unreachable);
    if (!status)
        status = read_description(description, &snapshot);
    snapshot.folder = path_of("%s/%s", cache.text, snapshot.commit);
    snapshot.stamps.path = path_of("%s" STAMPS_SUFFIX, snapshot.folder.text);
    struct path list = path_of("%s" LIST_SUFFIX, snapshot.folder.text);
    if (!status)
        status = lock_cache(cache.text, &lock);
    if (!status && !json_save(snapshot.files, list.text))
        status = fail_errno(list.text);
    if (!status)
        status = snapshot_obtain_model(&snapshot, &search->model);
    else
        json_decref(snapshot.files);
    if (lock >= 0)
        close(lock);
    json_decref(description);
    return status;
}

static int do_without_hub(const struct hub_name *name, const char *given, struct search *search)
{
    int status = *search->damaged.text ? NOT_HERE : find_in_own_cache(name, true, search);
    if (!status)
        report_warning("without the hub, %s is used", search->model.text);
    if (status != NOT_HERE)
        return status;
    if (*search->unreachable.text)
        return report_failure(EXIT_FAILED, name->repository, "download failed: %s",
                              search->unreachable.text);
    if (!*search->damaged.text)
        return report_failure(EXIT_USAGE, given, "not downloaded yet, and HF_HUB_OFFLINE is set");
    report_failure(EXIT_USAGE, search->damaged.text,
                   "damaged: it has changed since it was downloaded");
    report_hint("run once without HF_HUB_OFFLINE to fetch it again");
    return EXIT_USAGE;
}

int hub_fetch(const char *name, const char *file, enum model_kind kind, bool vocabulary_only,
              char **path)
{
    struct hub_name parsed = {.kind = kind, .vocabulary_only = vocabulary_only}, spare = parsed;
    struct alias alias;
    bool is_short = alias_find(name, kind, &alias);
    struct search search = {0};
    int status = hub_name_parse(is_short ? alias.name.text : name, file, &parsed);
    if (!status)
        status = find_in_own_cache(&parsed, false, &search);
    if (status == NOT_HERE)
        status = find_in_shared_cache(&parsed, &search);
    if (status == NOT_HERE && *alias.spare.text && !hub_name_parse(alias.spare.text, file, &spare))
        status = find_in_shared_cache(&spare, &search);
    if (status == NOT_HERE)
        status = hub_is_offline() ? HUB_UNREACHABLE : find_on_hub(&parsed, &search);
    if (status == HUB_UNREACHABLE)
        status = do_without_hub(&parsed, name, &search);
    if (status)
        return status;
    *path = strdup(search.model.text);
    return *path ? EXIT_DONE : report_no_memory();
}
