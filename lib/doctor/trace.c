#include "doctor/trace.h"

#include "base/file.h"
#include "base/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_OUTPUT (16 * MIB)
#define MAX_PENDING 32
#define SYSCALL_STOP (SIGTRAP | 0x80)

/* A shell holds the new process, by a line each way, until the tracer has taken hold of it. */
#define HOLD "echo >&3 && read -r _ <&3 && exec \"$@\" 3<&-"

struct tracer {
    const char *const *arguments;
    struct trace *trace;
    int output[2], gate[2], ended[2];
    int problem; /* an errno value */
    bool refused, started;
    struct {
        pid_t thread;
        char path[1024];
    } pending[MAX_PENDING]; /* opens that have begun */
};

/* Unlike program_start, it leaves the program the terminal, and so Ctrl-C. */
static int start_held(const struct tracer *tracer, pid_t *program)
{
    const char *const shell[] = {"sh", "-c", HOLD, "sh"};
    size_t count = 0;
    while (tracer->arguments[count])
        count++;
    char **words = calloc(COUNT_OF(shell) + count + 1, sizeof(char *));
    if (!words)
        return ENOMEM;
    memcpy((void *)words, (const void *)shell, sizeof shell);
    memcpy((void *)(words + COUNT_OF(shell)), (const void *)tracer->arguments,
           count * sizeof(char *));
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigdefault(&attributes, &all);
    const int streams[] = {tracer->output[1], tracer->output[1], tracer->gate[1]};
    int problem = 0;
    for (int i = 0; i < 3 && !problem; i++)
        problem = posix_spawn_file_actions_adddup2(&actions, streams[i], i + 1);
    if (!problem)
        problem = posix_spawn(program, "/bin/sh", &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free((void *)words);
    return problem;
}

/* A read stops short at the end of a mapping only between vectors, so each page gets one. */
static bool read_path(pid_t thread, uint64_t address, char *path, size_t size)
{
    size_t first = size_min(size - 1, 4 * KIB - address % (4 * KIB));
    /* NOLINTBEGIN(performance-no-int-to-ptr): addresses in the other process */
    struct iovec local = {path, size - 1},
                 remote[] = {{(void *)(uintptr_t)address, first},
                             {(void *)(uintptr_t)(address + first), size - 1 - first}};
    /* NOLINTEND(performance-no-int-to-ptr) */
    ssize_t count = process_vm_readv(thread, &local, 1, remote, COUNT_OF(remote), 0);
    return count > 0 && memchr(path, '\0', (size_t)count);
}

static int path_argument(uint64_t call)
{
#ifdef SYS_open
    if (call == SYS_open)
        return 0;
#endif
    return call == SYS_openat ? 1 : -1;
}

static void follow_call(struct tracer *tracer, pid_t thread)
{
    struct trace *trace = tracer->trace;
    struct __ptrace_syscall_info call = {0};
    bool known = ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, &call) > 0 &&
                 ((call.arch & __AUDIT_ARCH_64BIT) != 0) == (sizeof(void *) == 8);
    if (!known) {
        trace->incomplete |= errno != ESRCH;
        return;
    }
    bool begins = call.op == PTRACE_SYSCALL_INFO_ENTRY;
    size_t slot = 0;
    while (slot < MAX_PENDING && tracer->pending[slot].thread != (begins ? 0 : thread))
        slot++;
    if (slot == MAX_PENDING)
        return;
    char *path = tracer->pending[slot].path;
    int argument = begins ? path_argument(call.entry.nr) : -1;
    if (!begins) {
        trace->opened(trace->user, thread, path, call.exit.is_error ? (int)-call.exit.rval : 0);
        tracer->pending[slot].thread = 0;
    } else if (argument >= 0 &&
               read_path(thread, call.entry.args[argument], path, sizeof tracer->pending->path) &&
               trace->wants(trace->user, path)) {
        tracer->pending[slot].thread = thread;
    }
}

static void follow(struct tracer *tracer, pid_t program)
{
    for (;;) {
        int state = 0;
        /* Only this thread's children, so that none of the caller's is reaped. */
        pid_t thread = (pid_t)TEMP_FAILURE_RETRY(waitpid(-1, &state, __WALL | __WNOTHREAD));
        if (thread < 0 || (thread == program && !WIFSTOPPED(state)))
            return;
        if (!WIFSTOPPED(state))
            continue;
        long number = WSTOPSIG(state), event = state >> 16;
        tracer->started |= event == PTRACE_EVENT_EXEC;
        if (event == PTRACE_EVENT_EXEC)
            tracer->trace->started(tracer->trace->user, thread);
        else if (number == SYSCALL_STOP)
            follow_call(tracer, thread);
        ptrace(PTRACE_SYSCALL, thread, NULL, event || number == SYSCALL_STOP ? 0 : number);
    }
}

static void *run_tracer(void *user)
{
    const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                         PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC;
    struct tracer *tracer = user;
    pid_t program = 0;
    tracer->problem = start_held(tracer, &program);
    close(tracer->gate[1]);
    tracer->gate[1] = -1;
    char line;
    if (!tracer->problem) {
        bool is_held = TEMP_FAILURE_RETRY(read(tracer->gate[0], &line, 1)) == 1;
        tracer->refused = is_held && ptrace(PTRACE_SEIZE, program, NULL, options) != 0;
        tracer->problem = tracer->refused ? errno : 0;
        if (!tracer->refused)
            send(tracer->gate[0], "\n", 1, MSG_NOSIGNAL);
        shutdown(tracer->gate[0], SHUT_WR);
        follow(tracer, program);
    }
    file_write(tracer->ended[1], "", 1);
    return NULL;
}

/* Until the program has ended, and nothing more is waiting. */
static void copy_output(const struct tracer *tracer)
{
    struct trace *trace = tracer->trace;
    struct pollfd waits[] = {{tracer->output[0], POLLIN, 0}, {tracer->ended[0], POLLIN, 0}};
    char chunk[64 * KIB];
    for (bool ended = false; !ended && TEMP_FAILURE_RETRY(poll(waits, 2, -1)) > 0;) {
        ended = waits[1].revents;
        ssize_t size = read(tracer->output[0], chunk, sizeof chunk);
        if (size > 0 && trace->echo >= 0)
            file_write(trace->echo, chunk, (size_t)size);
        if (size > 0 && trace->output.size < MAX_OUTPUT)
            bytes_append(&trace->output, chunk, (size_t)size);
    }
}

clinfer_status trace_run(const char *const *arguments, struct trace *trace, clinfer_error *error)
{
    struct tracer tracer = {arguments, trace, .output = {-1, -1}, .gate = {-1, -1},
                            .ended = {-1, -1}};
    pthread_t thread;
    int problem = 0;
    if (pipe2(tracer.output, O_CLOEXEC) != 0 || pipe2(tracer.ended, O_CLOEXEC) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, tracer.gate) != 0 ||
        fcntl(tracer.output[0], F_SETFL, O_NONBLOCK) != 0) {
        problem = errno;
    } else if ((problem = pthread_create(&thread, NULL, run_tracer, &tracer)) == 0) {
        copy_output(&tracer);
        pthread_join(thread, NULL);
        problem = tracer.problem;
    }
    const int descriptors[] = {tracer.output[0], tracer.output[1], tracer.gate[0],
                               tracer.gate[1],   tracer.ended[0],  tracer.ended[1]};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    if (tracer.started)
        return trace->output.failed ? FAIL_MEMORY(error, arguments[0]) : CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, arguments[0], "%s: %s",
              tracer.refused ? "this system does not let it be traced" : "it cannot be started",
              problem ? strerror(problem) : "no such program, or it may not be run");
    if (tracer.refused)
        error_hint(error, "start it yourself, and name it with --pid");
    return CLINFER_ERROR_INPUT;
}
