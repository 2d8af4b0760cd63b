#include "cli/piped.h"

#include "cli/input.h"
#include "cli/path.h"
#include "cli/report.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE_SECONDS 5

static bool gave_up;

/* 0 if there is none to be seen. */
static long parent_of(long process)
{
    FILE *status = fopen(path_of("/proc/%ld/status", process).text, "re");
    long parent = 0;
    for (char line[256]; status && !parent && fgets(line, sizeof line, status);) {
        if (strncmp(line, "PPid:", strlen("PPid:")) == 0)
            parent = strtol(line + strlen("PPid:"), NULL, 10);
    }
    if (status)
        fclose(status);
    return parent;
}

static bool can_write(long process, const struct stat *pipe)
{
    DIR *folder = opendir(path_of("/proc/%ld/fd", process).text);
    bool found = false;
    for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        /* The link's own permissions say how the file was opened. */
        struct stat link, file;
        found = fstatat(dirfd(folder), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
                (link.st_mode & S_IWUSR) && fstatat(dirfd(folder), entry->d_name, &file, 0) == 0 &&
                file.st_dev == pipe->st_dev && file.st_ino == pipe->st_ino;
    }
    if (folder)
        closedir(folder);
    return found;
}

/* In a pipeline the writer runs beside us, and ends. A program that started us may instead hold
 * its end open, unused, until we end. Shells join commands with pipes, not sockets. */
static bool may_stay_idle(const struct stat *input)
{
    if (S_ISSOCK(input->st_mode))
        return true;
    long process = getppid();
    while (process && !can_write(process, input))
        process = parent_of(process);
    return process != 0;
}

bool piped_text_comes(void)
{
    struct stat input;
    if (input_took_standard() || fstat(STDIN_FILENO, &input) != 0)
        return false;
    if (S_ISREG(input.st_mode)) {
        /* As in `while read line; do clinfer ...; done < list`. */
        off_t position = lseek(STDIN_FILENO, 0, SEEK_CUR);
        if (position > 0 && position < input.st_size)
            report_note("standard input is left to the program that has started to read it");
        return position == 0;
    }
    if (!S_ISFIFO(input.st_mode) && !S_ISSOCK(input.st_mode))
        return false;
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, PATIENCE_SECONDS * 1000) != 0)
        return true;
    gave_up = may_stay_idle(&input);
    report_note("%s; `< /dev/null` says that no text will come",
                gave_up ? "going on without standard input, which is open but silent"
                        : "waiting for the text that is piped in");
    return !gave_up;
}

int piped_finish(int exit_status)
{
    int waiting = 0;
    if (exit_status || !gave_up || ioctl(STDIN_FILENO, FIONREAD, &waiting) != 0 || !waiting)
        return exit_status;
    report_failure(EXIT_USAGE, input_origin("-"),
                   "its text came after more than %d seconds, and the result is without it",
                   PATIENCE_SECONDS);
    report_hint("send all the text through standard input, which is then waited for");
    return EXIT_USAGE;
}
