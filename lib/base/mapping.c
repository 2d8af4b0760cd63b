#include "base/mapping.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "base/watch.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to here reading in place saves little, and it takes a descriptor. */
#define SMALL_BYTES (16 * MIB)

static atomic_size_t copied_bytes;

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
    size_t done;
    if (!file_fill(descriptor, copy, size, &done) ||
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)mapping->data) ==
            MAP_FAILED) {
        clinfer_status status = file_fail(path, error);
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
        return file_fail(path, error);
    if (!S_ISREG(info.st_mode))
        return FAIL(error, CLINFER_ERROR_INPUT, path, "not a regular file");
    size_t size = (size_t)info.st_size;
    if (size == 0)
        return CLINFER_OK;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, *descriptor, 0);
    if (data == MAP_FAILED)
        return file_fail(path, error);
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
        return file_fail(path, error);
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

void memory_discard(const void *data, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)data % page;
    if (size >= skipped + page)
        madvise((char *)data + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}
