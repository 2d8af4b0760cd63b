#include "cli/support/output.h"

#include "base/path.h"
#include "base/sizes.h"
#include "base/text.h"
#include "cli/support/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The outputs that have a temporary file, which an interruption removes. */
static struct output *volatile unfinished;

static void remove_unfinished(int number)
{
    for (const struct output *output = unfinished; output; output = output->next)
        unlink(output->temporary);
    raise(number);
}

static void forget(const struct output *output)
{
    struct output *volatile *link = &unfinished;
    while (*link && *link != output)
        link = &(*link)->next;
    if (*link)
        *link = output->next;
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
    if (old && access(output->target, W_OK) != 0)
        return NULL;
    int folder = (int)(text_file_name(output->target) - output->target);
    FILE *stream;
    watch_signals();
    do {
        forget(output);
        free(output->temporary);
        if (asprintf(&output->temporary, "%.*s.clinfer-%ld-%u", folder, output->target,
                     (long)getpid(), serial++) < 0) {
            output->temporary = NULL;
            return NULL;
        }
        output->next = unfinished;
        unfinished = output;
        stream = fopen(output->temporary, "wxe");
    } while (!stream && errno == EEXIST);
    if (stream && old)
        fchmod(fileno(stream), old->st_mode & 0777);
    return stream;
}

static bool is_being_written(const char *target)
{
    const struct output *other = unfinished;
    while (other && strcmp(other->target, target) != 0)
        other = other->next;
    return other != NULL;
}

bool output_is_standard(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

int output_open(const char *path, struct output_rule rule, struct output *output)
{
    *output = (struct output){.path = path, .rule = rule};
    int status = output_check(path, rule);
    if (status)
        return status;
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (output_is_standard(path)) {
        output->stream = stdout;
    } else if (exists && !S_ISREG(old.st_mode)) {
        output->stream = fopen(path, "we");
    } else if ((output->target = strdup(path_resolved(path).text))) {
        if (is_being_written(output->target))
            return output_close(output, report_failure(EXIT_USAGE, path,
                                                       "two results would be saved in this file"));
        output->stream = open_temporary(output, exists ? &old : NULL);
    }
    if (output->stream)
        return EXIT_DONE;
    status = errno == ENOSPC || errno == ENOMEM ? EXIT_FAILED : EXIT_USAGE;
    return output_close(output, report_failure(status, path, "%s", strerror(errno)));
}

int output_complete(struct output *output, int exit_status)
{
    FILE *stream = output->stream;
    output->stream = NULL;
    if (!stream || stream == stdout)
        return exit_status;
    bool written = fflush(stream) == 0 && !ferror(stream);
    /* After a power cut, a name that moved before its data would have lost both files. */
    if (written && !exit_status && output->target && access(output->target, F_OK) == 0)
        written = fsync(fileno(stream)) == 0 || errno == EINVAL;
    int cause = errno;
    if (fclose(stream) != 0) {
        written = false;
        cause = errno;
    }
    return written || exit_status
               ? exit_status
               : report_failure(EXIT_FAILED, output->path, "%s", strerror(cause));
}

static int take_name(const struct output *output)
{
    if (renameat2(AT_FDCWD, output->temporary, AT_FDCWD, output->target, RENAME_NOREPLACE) == 0)
        return EXIT_DONE;
    /* What is there may have come since the output was opened. */
    int status = output_check(output->path, output->rule);
    if (!status && rename(output->temporary, output->target) != 0)
        status = report_failure(EXIT_FAILED, output->path, "%s", strerror(errno));
    return status;
}

int output_close(struct output *output, int exit_status)
{
    exit_status = output_complete(output, exit_status);
    if (output->temporary && output->target && !exit_status)
        exit_status = take_name(output);
    if (output->temporary && exit_status)
        unlink(output->temporary);
    forget(output);
    free(output->target);
    free(output->temporary);
    *output = (struct output){0};
    return exit_status;
}
