#include "base/file.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "base/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to here reading in place saves little, and it takes a descriptor. */
#define SMALL_BYTES (16 * MIB)

static atomic_size_t copied_bytes;

static clinfer_status fail_errno(const char *path, clinfer_error *error)
{
    if (errno == ENOMEM)
        return FAIL_MEMORY(error, path);
    return FAIL(error, CLINFER_ERROR_INPUT, path, "%s", strerror(errno));
}

/* Nothing but a copy is safe from SIGBUS without a handler. All copies together may take half of
 * the memory that would be left without them. */
static bool is_worth_copying(size_t size)
{
    if (size > SMALL_BYTES && watch_is_guarded())
        return false;
    return copied_bytes + size <= SMALL_BYTES || copied_bytes + 2 * size <= memory_available("");
}

/* Puts a copy in the place of the mapping's first `size` bytes, unless the memory is refused. */
static clinfer_status copy_start(const char *path, int descriptor, struct mapping *mapping,
                                 size_t size, clinfer_error *error)
{
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return CLINFER_OK;
    clinfer_status status = CLINFER_OK;
    size_t done = 0;
    for (ssize_t got = 1; got != 0 && done < size && status == CLINFER_OK;) {
        got = read(descriptor, copy + done, size - done);
        if (got >= 0)
            done += (size_t)got;
        else if (errno != EINTR)
            status = fail_errno(path, error);
    }
    if (status == CLINFER_OK && mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                                       (void *)mapping->data) == MAP_FAILED)
        status = fail_errno(path, error);
    if (status != CLINFER_OK) {
        munmap(copy, size);
        return status;
    }
    mapping->copied = size;
    copied_bytes += size;
    return CLINFER_OK;
}

/* Sets `*descriptor` to -1 if it keeps it. */
static clinfer_status map_open_file(const char *path, int *descriptor, size_t wanted,
                                    struct mapping *mapping, clinfer_error *error)
{
    struct stat info;
    if (fstat(*descriptor, &info) != 0)
        return fail_errno(path, error);
    if (!S_ISREG(info.st_mode))
        return FAIL(error, CLINFER_ERROR_INPUT, path, "not a regular file");
    size_t size = (size_t)info.st_size;
    if (size == 0)
        return CLINFER_OK;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, *descriptor, 0);
    if (data == MAP_FAILED)
        return fail_errno(path, error);
    *mapping = (struct mapping){.data = data, .size = size};
    wanted = size_min(wanted, size);
    clinfer_status status = is_worth_copying(wanted)
                                ? copy_start(path, *descriptor, mapping, wanted, error)
                                : CLINFER_OK;
    if (status != CLINFER_OK)
        return status;
    if (mapping->copied)
        return watch_compare(path, *descriptor, &info, error);
    if (!watch_add(path, *descriptor, &info, data))
        return FAIL_MEMORY(error, path);
    *descriptor = -1;
    return CLINFER_OK;
}

clinfer_status file_map_start(const char *path, size_t wanted, struct mapping *mapping,
                              clinfer_error *error)
{
    *mapping = (struct mapping){0};
    /* Non-blocking, so that a FIFO is refused instead of awaited. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_errno(path, error);
    clinfer_status status = map_open_file(path, &descriptor, wanted, mapping, error);
    if (descriptor >= 0)
        close(descriptor);
    if (status != CLINFER_OK)
        file_unmap(mapping);
    return status;
}

void file_unmap(struct mapping *mapping)
{
    watch_remove(mapping->data);
    if (mapping->data)
        munmap((void *)mapping->data, mapping->size);
    copied_bytes -= mapping->copied;
    *mapping = (struct mapping){0};
}

void file_release_pages(const void *data, size_t size)
{
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (watch_covers(data))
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
