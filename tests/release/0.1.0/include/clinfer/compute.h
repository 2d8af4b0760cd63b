/* A device opened for a program's own maths, and buffers on it.
 *
 * One thread at a time may use a compute handle and what was made with it; separate handles are
 * independent. Every call returns when its work is done, and keeps none of the caller's pointers
 * unless it says so. */
#ifndef CLINFER_COMPUTE_H
#define CLINFER_COMPUTE_H

#include <clinfer/device.h>
#include <clinfer/report.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_compute clinfer_compute;

/* Opens the best device that works, or else the CPU. Of a list of devices it uses the first. */
CLINFER_API clinfer_status clinfer_compute_create(const clinfer_device_options *options,
                                                  clinfer_compute **compute, clinfer_error *error);
/* Free its buffers, weights and kernels first. */
CLINFER_API void clinfer_compute_free(clinfer_compute *compute);
/* Lasts until the next call with this handle. */
CLINFER_API const clinfer_report *clinfer_compute_report(clinfer_compute *compute);

/* Bytes that stay on the device between calls, and follow any work that falls back to the CPU.
 * If a failing device takes them with it, calls that use the buffer fail with
 * CLINFER_ERROR_DEVICE until all of it has been written again. */
typedef struct clinfer_buffer clinfer_buffer;

/* Copies `size` bytes from `data`; with NULL, the contents are unspecified. */
CLINFER_API clinfer_status clinfer_buffer_create(clinfer_compute *compute, size_t size,
                                                 const void *data, clinfer_buffer **buffer,
                                                 clinfer_error *error);
CLINFER_API void clinfer_buffer_free(clinfer_buffer *buffer);
CLINFER_API size_t clinfer_buffer_size(const clinfer_buffer *buffer);
/* `offset` and `size` count bytes. */
CLINFER_API clinfer_status clinfer_buffer_write(clinfer_buffer *buffer, size_t offset,
                                                const void *data, size_t size,
                                                clinfer_error *error);
CLINFER_API clinfer_status clinfer_buffer_read(clinfer_buffer *buffer, size_t offset, void *data,
                                               size_t size, clinfer_error *error);

#ifdef __cplusplus
}
#endif

#endif
