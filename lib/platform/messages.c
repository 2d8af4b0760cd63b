#include "platform/messages.h"

#include "base/sizes.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

void device_title(const struct device *device, char title[DEVICE_TITLE_SIZE])
{
    const char *driver =
        device->driver == DRIVER_OTHER ? device->platform_name : driver_id(device->driver);
    if (device->board[0] && !strstr(device->name, device->board))
        snprintf(title, DEVICE_TITLE_SIZE, "%.120s [%.120s] (%.120s)", device->name, device->board,
                 driver);
    else
        snprintf(title, DEVICE_TITLE_SIZE, "%s (%.120s)", device->name, driver);
}

void describe_death(int wait_status, char text[DEATH_SIZE])
{
    if (wait_status == -1)
        snprintf(text, DEATH_SIZE, "the driver crashed");
    else if (WIFEXITED(wait_status))
        snprintf(text, DEATH_SIZE, "the driver ended the process with status %d",
                 WEXITSTATUS(wait_status));
    else if (WTERMSIG(wait_status) == SIGABRT)
        snprintf(text, DEATH_SIZE, "the driver aborted (SIGABRT)");
    else if (WTERMSIG(wait_status) == SIGSEGV)
        snprintf(text, DEATH_SIZE, "the driver crashed (SIGSEGV)");
    else
        snprintf(text, DEATH_SIZE, "the driver crashed (signal %d)", WTERMSIG(wait_status));
}

void telling_line(const char *log, char *line, size_t size)
{
    /* What AMD's drivers say of the GPU comes first: an assertion or a farewell follows it. */
    static const char *const signs[] = {"The CS has ", " by GPU node-", "HSA_STATUS_ERROR",
                                        "error:",      "assertion",     "error ",
                                        "fatal",       "terminate"};
    const char *start = NULL;
    for (size_t i = 0; i < COUNT_OF(signs) && !start; i++)
        start = ascii_strcasestr(log, signs[i]);
    if (!start) {
        start = log + strlen(log);
        while (start > log && strchr(" \r\n", start[-1]))
            start--;
    }
    while (start > log && start[-1] != '\n')
        start--;
    start += strspn(start, " ");
    snprintf(line, size, "%.*s", (int)size_min(strcspn(start, "\r\n"), size), start);
}
