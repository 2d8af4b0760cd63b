/* Results, errors and log messages, shared by the whole API. */
#ifndef CLINFER_STATUS_H
#define CLINFER_STATUS_H

#if defined(__GNUC__)
#define CLINFER_API __attribute__((visibility("default")))
#else
#define CLINFER_API
#endif

typedef enum clinfer_status {
    CLINFER_OK = 0,
    CLINFER_ERROR_FAILED,      /* the system refused something while running */
    CLINFER_ERROR_INPUT,       /* a bad argument, policy, model or input file */
    CLINFER_ERROR_UNSUPPORTED, /* valid input that clinfer cannot run */
    CLINFER_ERROR_NO_DEVICE,   /* the device asked for is absent, or the CPU was forbidden */
    CLINFER_ERROR_MEMORY,      /* out of host memory */
    CLINFER_ERROR_DEVICE,      /* a driver failed */
    CLINFER_ERROR_DEVICE_FULL, /* a driver refused an allocation */
    CLINFER_CANCELLED,
} clinfer_status;

/* Owned by the caller and written only on failure. Every function accepts NULL for it. */
typedef struct clinfer_error {
    clinfer_status status;
    char what[512]; /* the file, device or action concerned */
    char why[1024]; /* the cause */
    char hint[512]; /* what to try; may be empty */
} clinfer_error;

typedef enum clinfer_log_level {
    CLINFER_LOG_WARNING, /* a fallback, or something ignored */
    CLINFER_LOG_INFO,    /* what a user wants to see once, such as the device in use */
    CLINFER_LOG_DEBUG,   /* each decision */
} clinfer_log_level;

/* `message` is one line without a newline, valid during the call. It may quote a file or a
 * driver, so escape control characters before showing it. */
typedef void (*clinfer_log_fn)(void *user, clinfer_log_level level, const char *message);

#endif
