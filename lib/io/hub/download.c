#include "api/tools.h"
#include "io/hub/hub.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Several times the header of a model with a large vocabulary. */
#define MAX_HEADER_BYTES (64 << 20)

static void look_at(struct preview *preview, int descriptor, size_t size)
{
    /* Not mapped: a file that is cut short meanwhile would raise SIGBUS. */
    void *data = malloc(size);
    if (data && pread(descriptor, data, size, 0) == (ssize_t)size) {
        clinfer_source_kind kind = preview->model->kind;
        clinfer_model_uses uses = {kind_admits(kind, CLINFER_SOURCE_LANGUAGE),
                                   kind_admits(kind, CLINFER_SOURCE_WHISPER),
                                   kind_admits(kind, CLINFER_SOURCE_ENCODER),
                                   kind_admits(kind, CLINFER_SOURCE_TRANSLATOR)};
        bool wants_more;
        preview->error.status = clinfer_tools_preview_model(
            path_of("%s/%s", preview->model->repository, preview->file).text, data, size, uses,
            &wants_more, &preview->error);
        preview->seen = size;
        preview->done = preview->error.status || !wants_more || size == MAX_HEADER_BYTES;
    }
    free(data);
}

bool preview_update(struct preview *preview, int descriptor, bool at_once)
{
    if (!preview)
        return false;
    off_t held = preview->done ? 0 : lseek(descriptor, 0, SEEK_END);
    size_t size = held < MAX_HEADER_BYTES ? (size_t)held : MAX_HEADER_BYTES;
    if (held > 0 &&
        (at_once || size >= preview->seen + preview->seen / 2 || size == MAX_HEADER_BYTES))
        look_at(preview, descriptor, size);
    return preview->error.status || (preview->stops && preview->done);
}

clinfer_status preview_finish(struct preview *preview, int descriptor, clinfer_error *error)
{
    preview_update(preview, descriptor, true);
    const clinfer_error *refusal = &preview->error;
    if (refusal->status) {
        error_set(error, refusal->status, refusal->what, "%s", refusal->why);
        error_hint(error,
                   "%s%sits weights were not downloaded; choose another model, or another of its "
                   "files",
                   refusal->hint, *refusal->hint ? "; " : "");
    }
    return refusal->status;
}

/* Continues the part until it is the whole file, or the preview has seen enough. */
static clinfer_status complete(struct snapshot *snapshot, const char *file, int part,
                               struct preview *preview)
{
    const char *repository = snapshot->name->repository;
    long long size = snapshot_size(snapshot, file), held = lseek(part, 0, SEEK_END);
    clinfer_status status = CLINFER_OK;
    if (!preview_update(preview, part, true) && !(held > 0 && held == size)) {
        if (held > 0 && strcmp(file, snapshot->previewed.text) != 0)
            log_info(&snapshot->fetch->logger, "resuming %s after %.1f MB", file,
                     (double)held / 1e6);
        status = http_get(&(struct request){
            .fetch = snapshot->fetch,
            .resource = path_of("%s/resolve/%s/%s", repository, snapshot->commit.text,
                                percent_encoded(file, "/").text),
            .what = path_of("%s/%s", repository, file),
            .file = file,
            .descriptor = part,
            .size = size,
            .limit = size,
            .preview = preview,
        });
    }
    return status || !preview ? status : preview_finish(preview, part, snapshot->fetch->error);
}

static clinfer_status complete_and_check(struct snapshot *snapshot, const char *file, int part,
                                         struct preview *preview, struct digest *sha256)
{
    struct fetch *fetch = snapshot->fetch;
    const char *listed = snapshot_hash(snapshot, file);
    for (bool resumed = lseek(part, 0, SEEK_END) > 0;; resumed = false) {
        clinfer_status status = complete(snapshot, file, part, preview);
        if (!status && !digest_of(fetch, file, part, DIGEST_SHA256, sha256))
            status = FAIL_ERRNO(fetch, file);
        if (status || !digest_is(listed, DIGEST_SHA256) ||
            ascii_strcasecmp(listed, sha256->text) == 0)
            return status;
        if (ftruncate(part, 0) != 0)
            return FAIL_ERRNO(fetch, file);
        if (!resumed)
            break;
        /* A power cut can leave a part with its length but not its bytes. */
        log_info(&fetch->logger, "%s is damaged; starting again", file);
    }
    error_set(fetch->error, CLINFER_ERROR_FAILED,
              path_of("%s/%s", snapshot->name->repository, file).text,
              "download failed: its SHA-256 is not the one that the hub lists");
    error_hint(fetch->error, "try again; if it stays so, check HF_ENDPOINT and your proxy");
    return CLINFER_ERROR_FAILED;
}

clinfer_status download_file(struct snapshot *snapshot, const char *file, struct preview *preview)
{
    if (!snapshot->announced)
        log_info(&snapshot->fetch->logger, "downloading %s into %s", snapshot->name->repository,
                 snapshot->folder.text);
    snapshot->announced = true;
    struct path path = snapshot_path(snapshot, file),
                part_path = path_of("%s" PART_SUFFIX, path.text);
    int part = open(part_path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (part < 0)
        return FAIL_ERRNO(snapshot->fetch, path.text);
    struct digest sha256;
    clinfer_status status;
    if (preview && preview->stops) {
        status = complete(snapshot, file, part, preview);
        snapshot->previewed = path_of("%s", file);
    } else if (!(status = complete_and_check(snapshot, file, part, preview, &sha256))) {
        if (fsync(part) == 0 && rename(part_path.text, path.text) == 0)
            stamps_note(snapshot, file, &sha256);
        else
            status = FAIL_ERRNO(snapshot->fetch, path.text);
    }
    if (preview && preview->error.status)
        unlink(part_path.text);
    close(part);
    return status;
}
