/* Where the work really ran. */
#ifndef CLINFER_REPORT_H
#define CLINFER_REPORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_fallback {
    char what[256], reason[1024];
} clinfer_fallback;

/* The library allocates it, and may add members at its end. It lasts until the next call with the
 * handle that it came from. */
typedef struct clinfer_report {
    const char *platform; /* "cpu" when no device was used */
    const char *device;
    uint64_t device_ops, cpu_ops, clblast_calls, launches;
    const clinfer_fallback *fallbacks; /* oldest first */
    size_t fallback_count;
} clinfer_report;

#ifdef __cplusplus
}
#endif

#endif
