#include "io/hub/preview.h"

#include "api/tools.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <unistd.h>

/* Several times the header of a model with a large vocabulary. */
#define MAX_HEADER_BYTES (64 << 20)

void preview_update(struct preview *preview, int descriptor, bool at_once)
{
    off_t held = preview->done ? 0 : lseek(descriptor, 0, SEEK_END);
    size_t size = held < MAX_HEADER_BYTES ? (size_t)held : MAX_HEADER_BYTES;
    if (held <= 0 ||
        (!at_once && size < preview->seen + preview->seen / 2 && size < MAX_HEADER_BYTES))
        return;
    /* Not mapped: a file that is cut short meanwhile would raise SIGBUS. */
    void *data = malloc(size);
    if (!data || pread(descriptor, data, size, 0) != (ssize_t)size) {
        free(data);
        return;
    }
    enum model_kind kind = preview->model->kind;
    clinfer_model_uses uses = {kind_admits(kind, MODEL_LANGUAGE), kind_admits(kind, MODEL_WHISPER),
                               kind_admits(kind, MODEL_ENCODER)};
    bool wants_more;
    preview->status = clinfer_tools_preview_model(
        path_of("%s/%s", preview->model->repository, preview->file).text, data, size, uses,
        &wants_more, &preview->error);
    free(data);
    preview->seen = size;
    preview->done = preview->status != CLINFER_OK || !wants_more || size == MAX_HEADER_BYTES;
}

int preview_finish(struct preview *preview, int descriptor)
{
    preview_update(preview, descriptor, true);
    int status = report_status(preview->status, &preview->error);
    if (status)
        report_hint(
            "its weights were not downloaded; choose another model, or another of its files");
    return status;
}
