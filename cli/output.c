#include "cli/output.h"

#include "cli/count.h"
#include "cli/path.h"
#include "cli/report.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The newest temporary file, which an interruption removes. */
static const char *volatile unfinished;

static void remove_unfinished(int number)
{
    if (unfinished)
        unlink(unfinished);
    raise(number);
}

static void watch_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    const struct sigaction action = {.sa_handler = remove_unfinished,
                                     .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
    }
    signal(SIGXFSZ, SIG_IGN);
}

/* Beside the file that a link leads to, with the permissions of what it will replace. */
static FILE *open_temporary(struct output *output, const struct stat *old)
{
    static unsigned serial;
    output->target = old ? realpath(output->path, NULL) : strdup(output->path);
    if (!output->target || (old && access(output->target, W_OK) != 0))
        return NULL;
    int folder = (int)(path_file_name(output->target) - output->target);
    FILE *stream;
    watch_signals();
    do {
        unfinished = NULL;
        free(output->temporary);
        if (asprintf(&output->temporary, "%.*s.clinfer-%ld-%u", folder, output->target,
                     (long)getpid(), serial++) < 0) {
            output->temporary = NULL;
            return NULL;
        }
        unfinished = output->temporary;
        stream = fopen(output->temporary, "wxe");
    } while (!stream && errno == EEXIST);
    if (stream && old)
        fchmod(fileno(stream), old->st_mode & 0777);
    return stream;
}

int output_open(const char *path, struct output *output)
{
    *output = (struct output){.path = path};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        output->stream = stdout;
    else if (exists && !S_ISREG(old.st_mode))
        output->stream = fopen(path, "we");
    else
        output->stream = open_temporary(output, exists ? &old : NULL);
    if (output->stream)
        return EXIT_DONE;
    int status = errno == ENOSPC || errno == ENOMEM ? EXIT_FAILED : EXIT_USAGE;
    return output_close(output, report_failure(status, path, "%s", strerror(errno)));
}

int output_close(struct output *output, int exit_status)
{
    if (output->stream && output->stream != stdout) {
        bool written = fflush(output->stream) == 0 && !ferror(output->stream);
        int cause = errno;
        if (fclose(output->stream) != 0 || (written && !exit_status && output->temporary &&
                                            rename(output->temporary, output->target) != 0)) {
            written = false;
            cause = errno;
        }
        if (!written && !exit_status)
            exit_status = report_failure(EXIT_FAILED, output->path, "%s", strerror(cause));
        if (exit_status && output->temporary)
            unlink(output->temporary);
    }
    unfinished = NULL;
    free(output->target);
    free(output->temporary);
    *output = (struct output){0};
    return exit_status;
}
