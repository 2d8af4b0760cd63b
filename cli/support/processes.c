#include "cli/support/processes.h"

#include "base/path.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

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
                is_same(&file, pipe);
    }
    if (folder)
        closedir(folder);
    return found;
}

/* Each word ends in a NUL. NULL if they cannot be seen. */
static char *words_of(long process, size_t *size)
{
    char *words = NULL;
    FILE *file = fopen(path_of("/proc/%ld/cmdline", process).text, "re");
    if (!file)
        return NULL;
    FILE *copy = open_memstream(&words, size);
    for (int byte; copy && (byte = getc(file)) != EOF;)
        putc(byte, copy);
    if (copy)
        fclose(copy);
    fclose(file);
    return words;
}

/* As system() and popen() start it: dash stays, where bash would exec. */
static bool is_shell_for_one_command(const char *words, size_t size)
{
    static const char start[] = "sh\0-c";
    const char *name = text_file_name(words), *end = words + size;
    if ((size_t)(end - name) <= sizeof start || memcmp(name, start, sizeof start) != 0)
        return false;
    const char *command = name + sizeof start;
    command += strcmp(command, "--") == 0 && command + sizeof "--" < end ? sizeof "--" : 0;
    return strstr(command, "clinfer") && !strpbrk(command, ";&|\n");
}

/* The command line of timeout, sudo, time and their like ends in our own arguments. */
static bool is_wrapper(long process)
{
    size_t size = 0, own_size = 0;
    char *words = words_of(process, &size), *own = words_of(getpid(), &own_size);
    size_t tail = own ? own_size - strlen(own) : 0;
    bool wraps = words && own &&
                 ((size > tail && memcmp(words + size - tail, own + strlen(own), tail) == 0) ||
                  is_shell_for_one_command(words, size));
    free(words);
    free(own);
    return wraps;
}

bool processes_ancestor_reads(const struct stat *pipe)
{
    for (long process = getppid(); process; process = parent_of(process)) {
        struct stat input;
        if (stat(path_of("/proc/%ld/fd/0", process).text, &input) == 0 && is_same(&input, pipe) &&
            !is_wrapper(process))
            return true;
    }
    return false;
}

bool processes_other_writes(const struct stat *pipe)
{
    for (long process = getpid(); process; process = parent_of(process)) {
        if (can_write(process, pipe))
            return false;
    }
    DIR *all = opendir("/proc");
    bool found = false;
    for (const struct dirent *entry; all && !found && (entry = readdir(all));) {
        long process = strtol(entry->d_name, NULL, 10);
        found = process > 0 && can_write(process, pipe);
    }
    if (all)
        closedir(all);
    return found;
}
