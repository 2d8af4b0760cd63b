#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's own process group keeps the terminal's Ctrl-C from it, and lets one signal end the
 * programs that it starts. */
int program_start(char *const *arguments, char *const *variables, const int *streams, int count,
                  pid_t *process)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    int problem = 0;
    for (int i = 0; !problem && i < count; i++)
        problem = streams[i] < 0
                      ? posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0)
                      : posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!problem)
        problem = posix_spawnp(process, arguments[0], &actions, &attributes, arguments, variables);
    if (problem)
        *process = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

bool program_wait(pid_t process)
{
    int result = 0;
    TEMP_FAILURE_RETRY(waitpid(process, &result, 0));
    return WIFEXITED(result) && WEXITSTATUS(result) == 0;
}
