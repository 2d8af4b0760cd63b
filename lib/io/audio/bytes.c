#include "io/audio/bytes.h"

#include "io/audio/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool descriptor_fill(int descriptor, void *out, size_t capacity, size_t *size)
{
    for (*size = 0; *size < capacity;) {
        ssize_t got = read(descriptor, (char *)out + *size, capacity - *size);
        if (got > 0)
            *size += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return got == 0;
    }
    return true;
}

static bool write_all(int descriptor, const unsigned char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, data + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

static clinfer_status fail_errno(const struct audio_bytes *bytes, clinfer_error *error)
{
    return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "%s", strerror(errno));
}

clinfer_status audio_bytes_open(const char *path, struct audio_bytes *bytes, clinfer_error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    bytes->name = is_standard ? "standard input" : path;
    bytes->memory = NULL;
    bytes->descriptor =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (bytes->descriptor < 0 || fstat(bytes->descriptor, &info) != 0)
        return fail_errno(bytes, error);
    if (S_ISCHR(info.st_mode) && isatty(bytes->descriptor))
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "this is a terminal, not audio");
    bytes->is_pipe = !S_ISREG(info.st_mode) || lseek(bytes->descriptor, 0, SEEK_CUR) != 0;
    if (!descriptor_fill(bytes->descriptor, bytes->head, sizeof bytes->head, &bytes->head_size))
        return fail_errno(bytes, error);
    bytes->size = bytes->is_pipe ? bytes->head_size : (uint64_t)info.st_size;
    return CLINFER_OK;
}

void audio_bytes_wrap(const char *name, const void *data, size_t size, struct audio_bytes *bytes)
{
    *bytes = (struct audio_bytes){.name = name, .memory = data, .descriptor = -1, .size = size};
    bytes->head_size = size < sizeof bytes->head ? size : sizeof bytes->head;
    if (size)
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
        !descriptor_fill(bytes->descriptor, (char *)out + *size, capacity - *size, &more))
        return fail_errno(bytes, error);
    *size += more;
    bytes->size += bytes->is_pipe ? more : 0;
    return CLINFER_OK;
}

static int create_temporary(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/clinfer-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

clinfer_status audio_bytes_make_file(struct audio_bytes *bytes, clinfer_error *error)
{
    if (bytes->memory) {
        bytes->descriptor = memfd_create("audio", MFD_CLOEXEC);
        return bytes->descriptor >= 0 &&
                       write_all(bytes->descriptor, bytes->memory, (size_t)bytes->size)
                   ? CLINFER_OK
                   : AUDIO_FAIL(error, CLINFER_ERROR_FAILED, bytes->name, "%s", strerror(errno));
    }
    if (!bytes->is_pipe)
        return CLINFER_OK;
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    int file = create_temporary(folder);
    unsigned char piece[1 << 14];
    size_t size = sizeof piece;
    clinfer_status status = CLINFER_OK;
    for (uint64_t at = 0; status == CLINFER_OK && size == sizeof piece; at += size) {
        status = audio_bytes_read(bytes, at, piece, sizeof piece, &size, error);
        if (status == CLINFER_OK && (file < 0 || !write_all(file, piece, size)))
            status = AUDIO_FAIL(error, CLINFER_ERROR_FAILED, bytes->name,
                                "cannot keep it in %s, which TMPDIR chooses: %s", folder,
                                strerror(errno));
    }
    audio_bytes_close(bytes);
    bytes->descriptor = file;
    bytes->is_pipe = false;
    return status;
}
