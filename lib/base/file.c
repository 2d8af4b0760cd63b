#include "base/file.h"

#include "base/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static clinfer_status fail_errno(const char *path, clinfer_error *error)
{
    if (errno == ENOMEM)
        return FAIL_MEMORY(error, path);
    return FAIL(error, CLINFER_ERROR_INPUT, path, "%s", strerror(errno));
}

clinfer_status file_map(const char *path, struct mapping *mapping, clinfer_error *error)
{
    *mapping = (struct mapping){0};
    /* Non-blocking, so that a FIFO is refused instead of awaited. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_errno(path, error);
    clinfer_status status = CLINFER_OK;
    struct stat info;
    if (fstat(descriptor, &info) != 0) {
        status = fail_errno(path, error);
    } else if (!S_ISREG(info.st_mode)) {
        status = FAIL(error, CLINFER_ERROR_INPUT, path, "not a regular file");
    } else if (info.st_size > 0) {
        void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data == MAP_FAILED)
            status = fail_errno(path, error);
        else
            *mapping = (struct mapping){data, (size_t)info.st_size};
    }
    close(descriptor);
    return status;
}

void file_unmap(struct mapping *mapping)
{
    if (mapping->data)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (struct mapping){0};
}

void file_release_pages(const void *data, size_t size)
{
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)data - into_page, size + into_page, MADV_DONTNEED);
}

clinfer_status file_read(const char *path, size_t limit, struct bytes *out, clinfer_error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(path, error);
    clinfer_status status = CLINFER_OK;
    size_t total = 0;
    for (ssize_t got = 1; got != 0 && status == CLINFER_OK;) {
        char piece[16 * KIB];
        got = read(descriptor, piece, sizeof piece);
        if (got < 0) {
            status = errno == EINTR ? CLINFER_OK : fail_errno(path, error);
            continue;
        }
        total += (size_t)got;
        if (total > limit) {
            status =
                FAIL(error, CLINFER_ERROR_INPUT, path, "larger than the limit of %zu bytes", limit);
            continue;
        }
        bytes_append(out, piece, (size_t)got);
        if (out->failed)
            status = FAIL_MEMORY(error, path);
    }
    close(descriptor);
    return status;
}
