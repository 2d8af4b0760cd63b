#include "base/spawn.h"

#include <spawn.h>
#include <unistd.h>

/* In a group of its own, so that the Ctrl-C which asks a server to finish does not end it. */
static int spawn(char *const *arguments, const posix_spawn_file_actions_t *actions, pid_t *process)
{
    posix_spawnattr_t attributes;
    int problem = posix_spawnattr_init(&attributes);
    if (problem)
        return problem;
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    problem = posix_spawnp(process, arguments[0], actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return problem;
}

int program_start(char *const *arguments, const int streams[3], pid_t *process)
{
    *process = 0;
    posix_spawn_file_actions_t actions;
    int problem = posix_spawn_file_actions_init(&actions);
    if (problem)
        return problem;
    for (int i = 0; !problem && i < 3; i++)
        problem = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    pid_t started = 0;
    if (!problem)
        problem = spawn(arguments, &actions, &started);
    *process = problem ? 0 : started;
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}
