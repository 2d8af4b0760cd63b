/* The error of compiling or rendering a template. */
#pragma once

#include "base/latch.h"

/* Latches an input error that names the line. */
void jinja_fail(clinfer_error *latch, const char *origin, unsigned line, const char *format, ...)
    PRINTF_LIKE(4);
