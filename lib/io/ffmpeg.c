#include "io/ffmpeg.h"

#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int ffmpeg_start(struct ffmpeg_child *child, char *const *arguments, int input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    child->output = ends[0];
    child->log = memfd_create("ffmpeg", MFD_CLOEXEC);
    const int streams[] = {input, ends[1], child->log};
    int problem =
        child->log < 0 ? errno : program_start(arguments, environ, streams, 3, &child->process);
    close(ends[1]);
    return problem;
}

bool ffmpeg_wait(struct ffmpeg_child *child)
{
    bool succeeded = program_wait(child->process);
    child->process = 0;
    return succeeded;
}

void ffmpeg_close(struct ffmpeg_child *child)
{
    if (child->process) {
        kill(child->process, SIGKILL);
        program_wait(child->process);
    }
    if (child->output >= 0)
        close(child->output);
    if (child->log >= 0)
        close(child->log);
}

void ffmpeg_read_log(const struct ffmpeg_child *child, bool from_end, char text[FFMPEG_LOG_PIECE])
{
    struct stat info;
    off_t start =
        from_end && fstat(child->log, &info) == 0 ? info.st_size - (FFMPEG_LOG_PIECE - 1) : 0;
    ssize_t size = pread(child->log, text, FFMPEG_LOG_PIECE - 1, start > 0 ? start : 0);
    text[size > 0 ? size : 0] = '\0';
}

struct text_view ffmpeg_reason(const char *log)
{
    const char *line = strstr(log, "[error] ");
    line = line ? line : strstr(log, "[fatal] ");
    line = line ? line + strlen("[error] ") : "it gave no reason";
    return (struct text_view){line, strcspn(line, "\n")};
}
