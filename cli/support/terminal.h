/* Writing text that came from a driver, a file, a server or a model. Control characters other
 * than newline and tab are spelled out (\u001b), as are bytes that are not UTF-8 (\xff). */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

void terminal_write(FILE *stream, const char *text, size_t size);
void terminal_printf(FILE *stream, const char *format, ...) PRINTF_LIKE(2);
void terminal_vprintf(FILE *stream, const char *format, va_list arguments);

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
};

/* Lasts until STYLE_PLAIN. Does nothing to a pipe, file or dumb terminal, or under NO_COLOR. */
void terminal_style(FILE *stream, enum style style);
/* Whether the stream is a terminal that can redraw a line. */
bool terminal_is_capable(FILE *stream);
/* 80 if unknown. */
size_t terminal_columns(FILE *stream);
