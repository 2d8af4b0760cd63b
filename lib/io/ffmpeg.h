/* ffmpeg as a child process. It gets a file as its standard input and never sees a name. */
#pragma once

#include "base/view.h"

#include <sys/types.h>

#define FFMPEG_LOG_PIECE 8192
/* What every list of arguments starts with: no network, and a log that names each line's level. */
#define FFMPEG_COMMAND                                                                             \
    "ffmpeg", "-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info",                   \
        "-protocol_whitelist", "file"
/* Unlike pipe:0 it can seek, which MP4 needs. */
#define FFMPEG_INPUT "-i", "file:/proc/self/fd/0"

struct ffmpeg_child {
    pid_t process; /* 0 once it was waited for */
    int output, log;
};

#define NO_FFMPEG_CHILD ((struct ffmpeg_child){.output = -1, .log = -1})

/* Returns an errno value. Close it after a failure too. */
int ffmpeg_start(struct ffmpeg_child *child, char *const *arguments, int input);
/* Whether it succeeded. */
bool ffmpeg_wait(struct ffmpeg_child *child);
void ffmpeg_close(struct ffmpeg_child *child);

void ffmpeg_read_log(const struct ffmpeg_child *child, bool from_end, char text[FFMPEG_LOG_PIECE]);
/* The first error in a piece of its log. */
struct text_view ffmpeg_reason(const char *log);
