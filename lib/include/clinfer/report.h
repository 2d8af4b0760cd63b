/* Where the work really ran. The library allocates these, and may add members at their ends. */
#ifndef CLINFER_REPORT_H
#define CLINFER_REPORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_report {
    const char *platform; /* "cpu" when no device was used */
    const char *device;
    uint64_t device_ops, cpu_ops, clblast_calls, launches;
    size_t fallback_count;
} clinfer_report;

typedef struct clinfer_fallback {
    const char *what, *reason;
} clinfer_fallback;

#ifdef __cplusplus
}
#endif

#endif
