#include "cli/program.h"

#include <spawn.h>
#include <unistd.h>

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
        problem = posix_spawnp(&started, arguments[0], &actions, NULL, arguments, environ);
    *process = problem ? 0 : started;
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}
