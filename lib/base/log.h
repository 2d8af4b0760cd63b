/* Messages go to the caller's callback; the library itself never prints. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct logger {
    clinfer_log_fn write;
    void *user;
};

/* Whether CLINFER_VERBOSE asks for debug messages. */
bool log_is_verbose(void);

/* Does nothing if `logger` or its callback is NULL. */
void log_message(const struct logger *logger, clinfer_log_level level, const char *format, ...)
    PRINTF_LIKE(3);

#define log_warning(logger, ...) log_message(logger, CLINFER_LOG_WARNING, __VA_ARGS__)
#define log_info(logger, ...) log_message(logger, CLINFER_LOG_INFO, __VA_ARGS__)
#define log_debug(logger, ...) log_message(logger, CLINFER_LOG_DEBUG, __VA_ARGS__)
