#include "io/audio/failure.h"

void audio_error_set(clinfer_error *error, clinfer_status status, const char *name, const char *why,
                     ...)
{
    if (!error)
        return;
    *error = (clinfer_error){.status = status};
    snprintf(error->what, sizeof error->what, "%s", name);
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(error->why, sizeof error->why, why, arguments);
    va_end(arguments);
}
