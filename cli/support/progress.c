#include "cli/support/progress.h"

#include "base/clock.h"
#include "cli/support/terminal.h"

#include <math.h>
#include <string.h>

#define SECONDS_BETWEEN_DRAWS 0.1

static bool visible;
static double last_draw;

void progress_show(const char *label, double fraction, const char *detail)
{
    double now = clock_seconds();
    if ((visible && now - last_draw < SECONDS_BETWEEN_DRAWS) || !terminal_is_capable(stderr))
        return;
    visible = true;
    last_draw = now;

    static const char full[] = "====================";
    int width = (int)sizeof full - 1;
    fraction = fmin(fmax(fraction, 0), 1);
    char line[256];
    snprintf(line, sizeof line, "%.30s [%-*.*s] %3d%% %s", label, width, (int)(fraction * width),
             full, (int)(fraction * 100), detail ? detail : "");
    /* A line that wraps cannot be redrawn. */
    fputc('\r', stderr);
    terminal_write(stderr, line, strnlen(line, terminal_columns(stderr) - 1));
    fputs("\033[K", stderr);
}

void progress_clear(void)
{
    if (visible)
        fputs("\r\033[K", stderr);
    visible = false;
}
