/* Notices that a downloaded file has changed. Its size and times are noted when its hash is
 * checked, and it is read again only once they differ. */
#include "io/hub/hub.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool json_save(const json_t *value, const char *path)
{
    struct path part = path_of("%s.%ld.part", path, (long)gettid());
    if (json_dump_file(value, part.text, 0) == 0 && rename(part.text, path) == 0)
        return true;
    int cause = errno;
    unlink(part.text);
    errno = cause;
    return false;
}

/* With the time of the last change of status, which no program can set back. */
static struct path stamp_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return (struct path){""};
    return path_of("%lld %lld.%09ld %lld.%09ld", (long long)info.st_size,
                   (long long)info.st_mtim.tv_sec, info.st_mtim.tv_nsec,
                   (long long)info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
}

static void load(struct snapshot *snapshot)
{
    json_decref(snapshot->stamps);
    snapshot->stamps = json_load_file(snapshot->stamps_path.text, 0, NULL);
    if (!json_is_object(snapshot->stamps)) {
        json_decref(snapshot->stamps);
        snapshot->stamps = json_object();
    }
}

/* A stamp that cannot be saved, as in a read-only cache, costs only another check. */
static void record(struct snapshot *snapshot, const char *file, const char *stamp, const char *hash,
                   bool sound)
{
    json_t *entry = json_pack("{s:s, s:s, s:b}", "stamp", stamp, "hash", hash, "sound", sound);
    load(snapshot);
    if (json_object_set_new(snapshot->stamps, file, entry) == 0 &&
        path_make_parents(snapshot->stamps_path.text, 0777))
        json_save(snapshot->stamps, snapshot->stamps_path.text);
}

void stamps_note(struct snapshot *snapshot, const char *file, const struct digest *sha256)
{
    struct path path = snapshot_path(snapshot, file);
    /* File times are coarse, so a write right after the download might leave them as they are. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - 2}};
    utimensat(AT_FDCWD, path.text, times, 0);
    record(snapshot, file, stamp_of(path.text).text, sha256->text, true);
}

bool stamps_check(struct snapshot *snapshot, const char *file)
{
    struct fetch *fetch = snapshot->fetch;
    struct path path = snapshot_path(snapshot, file);
    const char *listed = snapshot_hash(snapshot, file);
    if (!snapshot->stamps)
        load(snapshot);
    const json_t *entry = json_object_get(snapshot->stamps, file);
    const char *noted = json_string_value(json_object_get(entry, "stamp"));
    const char *hash = json_string_value(json_object_get(entry, "hash"));
    struct path stamp = stamp_of(path.text);
    if (noted && strcmp(noted, stamp.text) == 0)
        return json_is_true(json_object_get(entry, "sound"));

    hash = hash && !digest_is(listed, DIGEST_SHA256) ? hash : listed;
    enum digest_kind kind = digest_is(hash, DIGEST_GIT_BLOB) ? DIGEST_GIT_BLOB : DIGEST_SHA256;
    struct digest found;
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    bool is_read = descriptor >= 0 && digest_of(fetch, file, descriptor, kind, &found);
    if (!is_read && !fetch->cancelled)
        log_warning(&fetch->logger, "%s: %s", path.text, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    if (!is_read || !*found.text)
        return is_read;
    /* Where no hash is known, what is there now is all that later checks can go by. */
    hash = digest_is(hash, kind) ? hash : found.text;
    bool sound = ascii_strcasecmp(hash, found.text) == 0;
    if (!sound)
        log_warning(&fetch->logger, "%s has changed since it was downloaded", path.text);
    record(snapshot, file, stamp.text, hash, sound);
    return sound;
}
