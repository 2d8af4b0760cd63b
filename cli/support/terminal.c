#include "cli/support/terminal.h"

#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

static bool is_control(utf8proc_int32_t point)
{
    return point != '\n' && point != '\t' && utf8proc_category(point) == UTF8PROC_CATEGORY_CC;
}

void terminal_write(FILE *stream, const char *text, size_t size)
{
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        struct character next = utf8_at((struct text_view){text, size}, at);
        if (next.code < 0 || is_control(next.code)) {
            fwrite(text + written, 1, at - written, stream);
            if (next.code >= 0)
                fprintf(stream, "\\u%04x", (unsigned)next.code);
            else
                fprintf(stream, "\\x%02x", (unsigned char)text[at]);
            written = at + next.size;
        }
        at += next.size;
    }
    fwrite(text + written, 1, size - written, stream);
}

void terminal_vprintf(FILE *stream, const char *format, va_list arguments)
{
    char *text;
    int length = vasprintf(&text, format, arguments);
    if (length < 0) {
        fputs("(out of memory)", stream);
        return;
    }
    terminal_write(stream, text, (size_t)length);
    free(text);
}

void terminal_printf(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    terminal_vprintf(stream, format, arguments);
    va_end(arguments);
}

bool terminal_is_capable(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

void terminal_style(FILE *stream, enum style style)
{
    static const int codes[] = {
        [STYLE_PLAIN] = 0, [STYLE_BOLD] = 1,   [STYLE_DIM] = 2,
        [STYLE_RED] = 31,  [STYLE_GREEN] = 32, [STYLE_YELLOW] = 33,
    };
    const char *no_colour = getenv("NO_COLOR");
    if (terminal_is_capable(stream) && !(no_colour && *no_colour))
        fprintf(stream, "\033[%dm", codes[style]);
}

size_t terminal_columns(FILE *stream)
{
    struct winsize window;
    return ioctl(fileno(stream), TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
}
