#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_set(clinfer_error *error, clinfer_status status, const char *what, const char *why, ...)
{
    if (!error)
        return;
    /* Built aside, so that the arguments may point into the error being replaced. */
    clinfer_error filled = {.status = status};
    snprintf(filled.what, sizeof filled.what, "%s", what);
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(filled.why, sizeof filled.why, why, arguments);
    va_end(arguments);
    *error = filled;
}

void error_hint(clinfer_error *error, const char *hint, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, hint);
    vsnprintf(error->hint, sizeof error->hint, hint, arguments);
    va_end(arguments);
}
