#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void log_message(const struct logger *logger, clinfer_log_level level, const char *format, ...)
{
    if (!logger || !logger->write)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    logger->write(logger->user, level, message);
}

bool log_is_verbose(void)
{
    const char *value = getenv("CLINFER_VERBOSE");
    return value && value[0] && strcmp(value, "0") != 0;
}
