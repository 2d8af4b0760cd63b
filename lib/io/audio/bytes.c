#include "io/audio/bytes.h"

#include "base/file.h"
#include "base/path.h"
#include "base/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHORT_HEAD 1024
/* A recorder drops sound when its pipe is full. This holds half a minute, if the system grants it.
 */
#define PIPE_BYTES (1 << 20)

static clinfer_status fill_head(struct audio_bytes *bytes, size_t size, clinfer_error *error)
{
    size_t more;
    if (!file_fill(bytes->descriptor, bytes->head + bytes->head_size, size - bytes->head_size,
                   &more))
        return file_fail(bytes->name, error);
    bytes->head_size += more;
    bytes->size = bytes->is_pipe ? bytes->head_size : bytes->size;
    return CLINFER_OK;
}

clinfer_status audio_bytes_open(const char *path, struct audio_bytes *bytes, clinfer_error *error)
{
    bytes->descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                               : open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (bytes->descriptor < 0 || fstat(bytes->descriptor, &info) != 0)
        return file_fail(bytes->name, error);
    if (S_ISCHR(info.st_mode) && isatty(bytes->descriptor))
        return FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "this is a terminal, not audio");
    bytes->is_pipe = !S_ISREG(info.st_mode) || lseek(bytes->descriptor, 0, SEEK_CUR) != 0;
    bytes->size = (uint64_t)info.st_size;
    if (S_ISFIFO(info.st_mode))
        fcntl(bytes->descriptor, F_SETPIPE_SZ, PIPE_BYTES);
    return fill_head(bytes, bytes->is_pipe ? SHORT_HEAD : sizeof bytes->head, error);
}

clinfer_status audio_bytes_fill_head(struct audio_bytes *bytes, clinfer_error *error)
{
    return bytes->is_pipe ? fill_head(bytes, sizeof bytes->head, error) : CLINFER_OK;
}

void audio_bytes_wrap(const void *data, size_t size, struct audio_bytes *bytes)
{
    bytes->memory = data;
    bytes->descriptor = -1;
    bytes->size = size;
    bytes->head_size = size_min(size, sizeof bytes->head);
    memcpy(bytes->head, data, bytes->head_size);
}

void audio_bytes_close(struct audio_bytes *bytes)
{
    if (bytes->descriptor >= 0)
        close(bytes->descriptor);
    bytes->descriptor = -1;
}

clinfer_status audio_bytes_read(struct audio_bytes *bytes, uint64_t offset, void *out,
                                size_t capacity, size_t *size, clinfer_error *error)
{
    uint64_t held = bytes->memory ? bytes->size : bytes->head_size;
    *size = offset >= held ? 0 : held - offset < capacity ? (size_t)(held - offset) : capacity;
    if (*size)
        memcpy(out, (bytes->memory ? bytes->memory : bytes->head) + offset, *size);
    if (bytes->memory || *size == capacity || (!bytes->is_pipe && offset >= bytes->size))
        return CLINFER_OK;
    size_t more;
    if ((!bytes->is_pipe && lseek(bytes->descriptor, (off_t)(offset + *size), SEEK_SET) < 0) ||
        !file_fill(bytes->descriptor, (char *)out + *size, capacity - *size, &more))
        return file_fail(bytes->name, error);
    *size += more;
    bytes->size += bytes->is_pipe ? more : 0;
    return CLINFER_OK;
}

clinfer_status audio_bytes_make_file(struct audio_bytes *bytes, clinfer_error *error)
{
    if (bytes->memory) {
        bytes->descriptor = memfd_create("audio", MFD_CLOEXEC);
        return bytes->descriptor >= 0 &&
                       file_write(bytes->descriptor, bytes->memory, (size_t)bytes->size)
                   ? CLINFER_OK
                   : FAIL(error, CLINFER_ERROR_FAILED, bytes->name, "%s", strerror(errno));
    }
    if (!bytes->is_pipe)
        return CLINFER_OK;
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    struct path path = path_of("%s/clinfer-XXXXXX", folder);
    int file = mkostemp(path.text, O_CLOEXEC);
    if (file >= 0)
        unlink(path.text);
    unsigned char piece[1 << 14];
    size_t size = sizeof piece;
    clinfer_status status = CLINFER_OK;
    for (uint64_t at = 0; status == CLINFER_OK && size == sizeof piece; at += size) {
        status = audio_bytes_read(bytes, at, piece, sizeof piece, &size, error);
        if (status == CLINFER_OK && (file < 0 || !file_write(file, piece, size)))
            status =
                FAIL(error, CLINFER_ERROR_FAILED, bytes->name,
                     "cannot keep it in %s, which TMPDIR chooses: %s", folder, strerror(errno));
    }
    audio_bytes_close(bytes);
    bytes->descriptor = file;
    bytes->is_pipe = false;
    return status;
}
