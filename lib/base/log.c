#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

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
