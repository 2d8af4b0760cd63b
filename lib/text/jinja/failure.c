#include "text/jinja/failure.h"

#include <stdarg.h>
#include <stdio.h>

void jinja_fail(clinfer_error *latch, const char *origin, unsigned line, const char *format, ...)
{
    if (latched(latch))
        return;
    char cause[sizeof latch->why];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(latch, CLINFER_ERROR_INPUT, origin, "line %u of the chat template: %s", line, cause);
}
