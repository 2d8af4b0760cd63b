#include "base/file.h"

#include "base/sizes.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

clinfer_status file_fail(const char *path, clinfer_error *error)
{
    if (errno == ENOMEM)
        return FAIL_MEMORY(error, path);
    return FAIL(error, CLINFER_ERROR_INPUT, path, "%s", strerror(errno));
}

bool file_fill(int descriptor, void *out, size_t capacity, size_t *size)
{
    for (*size = 0; *size < capacity;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, (char *)out + *size, capacity - *size));
        if (got <= 0)
            return got == 0;
        *size += (size_t)got;
    }
    return true;
}

bool file_write(int descriptor, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(descriptor, (const char *)data + done, size - done));
        if (put <= 0)
            return false;
        done += (size_t)put;
    }
    return true;
}

static clinfer_status read_rest(const char *path, int descriptor, size_t limit, struct bytes *out,
                                clinfer_error *error)
{
    clinfer_status status = CLINFER_OK;
    char piece[16 * KIB];
    for (size_t got = sizeof piece, total = 0; got == sizeof piece && status == CLINFER_OK;) {
        if (!file_fill(descriptor, piece, sizeof piece, &got))
            status = file_fail(path, error);
        else if ((total += got) > limit)
            status =
                FAIL(error, CLINFER_ERROR_INPUT, path, "larger than the limit of %zu bytes", limit);
        else
            bytes_append(out, piece, got);
        if (out->failed)
            status = FAIL_MEMORY(error, path);
    }
    return status;
}

clinfer_status file_read(const char *path, size_t limit, struct bytes *out, clinfer_error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return file_fail(path, error);
    clinfer_status status = read_rest(path, descriptor, limit, out, error);
    close(descriptor);
    return status;
}

clinfer_status file_read_back(const char *name, int descriptor, struct bytes *out,
                              clinfer_error *error)
{
    return lseek(descriptor, 0, SEEK_SET) == 0 ? read_rest(name, descriptor, SIZE_MAX, out, error)
                                               : file_fail(name, error);
}

uint64_t file_number(const char *path, const char *label, uint64_t absent)
{
    struct bytes text = {0};
    const char *at = file_read(path, MIB, &text, NULL) == CLINFER_OK ? text.data : NULL;
    at = at ? strstr(at, label) : NULL;
    at = at ? at + strlen(label) + strspn(at + strlen(label), " \t") : "";
    uint64_t number = ascii_is_digit(*at) ? strtoull(at, NULL, at[1] == 'x' ? 16 : 10) : absent;
    bytes_free(&text);
    return number;
}
