#include "io/hub/stamps.h"

#include "base/text.h"
#include "cli/support/report.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool json_save(const json_t *value, const char *path)
{
    struct path part = path_of("%s.%ld.part", path, (long)getpid());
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

static void load(struct stamps *stamps)
{
    json_decref(stamps->files);
    stamps->files = json_load_file(stamps->path.text, 0, NULL);
    if (!json_is_object(stamps->files)) {
        json_decref(stamps->files);
        stamps->files = json_object();
    }
}

/* A stamp that cannot be saved, as in a read-only cache, costs only another check. */
static void record(struct stamps *stamps, const char *file, const char *stamp, const char *hash,
                   bool sound)
{
    json_t *entry = json_pack("{s:s, s:s, s:b}", "stamp", stamp, "hash", hash, "sound", sound);
    load(stamps);
    if (json_object_set_new(stamps->files, file, entry) == 0 &&
        path_make_parents(stamps->path.text, 0777))
        json_save(stamps->files, stamps->path.text);
}

void stamps_note(struct stamps *stamps, const char *file, const char *path,
                 const struct digest *sha256)
{
    /* File times are coarse, so a write right after the download might leave them as they are. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - 2}};
    utimensat(AT_FDCWD, path, times, 0);
    record(stamps, file, stamp_of(path).text, sha256->text, true);
}

bool stamps_check(struct stamps *stamps, const char *file, const char *path, const char *listed)
{
    if (!stamps->files)
        load(stamps);
    const json_t *entry = json_object_get(stamps->files, file);
    const char *noted = json_string_value(json_object_get(entry, "stamp"));
    const char *hash = json_string_value(json_object_get(entry, "hash"));
    struct path stamp = stamp_of(path);
    if (noted && strcmp(noted, stamp.text) == 0)
        return json_is_true(json_object_get(entry, "sound"));

    hash = hash && !digest_is(listed, DIGEST_SHA256) ? hash : listed;
    enum digest_kind kind = digest_is(hash, DIGEST_GIT_BLOB) ? DIGEST_GIT_BLOB : DIGEST_SHA256;
    struct digest found;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = descriptor >= 0 && digest_of(descriptor, kind, text_file_name(file), &found);
    if (!is_read)
        report_warning("%s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    if (!is_read || !*found.text)
        return is_read;
    /* Where no hash is known, what is there now is all that later checks can go by. */
    hash = digest_is(hash, kind) ? hash : found.text;
    bool sound = strcasecmp(hash, found.text) == 0;
    if (!sound)
        report_warning("%s has changed since it was downloaded", path);
    record(stamps, file, stamp.text, hash, sound);
    return sound;
}
