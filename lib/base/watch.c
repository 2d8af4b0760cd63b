#include "base/watch.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The signal handler walks these without a lock, so they are reused and never freed. */
struct watched {
    struct watched *next;
    _Atomic(const void *) data; /* NULL while it is unused */
    atomic_size_t size;
    atomic_bool lost;
    int descriptor;
    struct stat opened;
    char *path;
};

static _Atomic(struct watched *) files;
/* For adding and removing, and for looking at files that the caller does not keep open. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool guarded;
static struct sigaction programs_action;

static void reset_lock(void)
{
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, reset_lock);
}

static struct watched *find(const void *address)
{
    for (struct watched *file = files; file; file = file->next) {
        const void *data = file->data;
        if (data && (uintptr_t)address - (uintptr_t)data < file->size && file->data == data)
            return file;
    }
    return NULL;
}

static struct watched *find_unused(void)
{
    struct watched *file = files;
    while (file && file->data)
        file = file->next;
    if (!file && (file = calloc(1, sizeof *file))) {
        file->next = files;
        files = file;
    }
    return file;
}

bool watch_add(const char *path, int descriptor, const struct stat *opened, const void *data)
{
    pthread_mutex_lock(&lock);
    struct watched *file = find_unused();
    bool added = file && (file->path = strdup(path));
    if (added) {
        file->descriptor = descriptor;
        file->opened = *opened;
        file->lost = false;
        file->size = (size_t)opened->st_size;
        file->data = data;
    }
    pthread_mutex_unlock(&lock);
    return added;
}

void watch_remove(const void *data)
{
    struct watched *file = find(data);
    if (!file)
        return;
    pthread_mutex_lock(&lock);
    file->data = NULL;
    close(file->descriptor);
    free(file->path);
    pthread_mutex_unlock(&lock);
}

bool watch_covers(const void *data)
{
    return find(data) != NULL;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    if (programs_action.sa_handler == SIG_DFL || programs_action.sa_handler == SIG_IGN) {
        sigaction(number, &programs_action, NULL);
        raise(number);
    } else if (programs_action.sa_flags & SA_SIGINFO) {
        programs_action.sa_sigaction(number, info, context);
    } else {
        programs_action.sa_handler(number);
    }
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    struct watched *file = info->si_code == BUS_ADRERR ? find(info->si_addr) : NULL;
    if (file)
        file->lost = true;
    if (!file || mmap((void *)file->data, file->size, PROT_READ,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        pass_on(number, info, context);
    errno = saved;
}

static void install_handler(struct sigaction *replaced)
{
    const struct sigaction action = {.sa_sigaction = on_bus_error,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGBUS, &action, replaced);
}

void watch_guard(void)
{
    if (!atomic_exchange(&guarded, true))
        install_handler(&programs_action);
}

bool watch_is_guarded(void)
{
    return guarded;
}

static clinfer_status fail_changed(const char *path, clinfer_error *error)
{
    error_set(error, CLINFER_ERROR_FAILED, path,
              "the file was overwritten, cut short or lost while it was in use");
    error_hint(error, "load it again; to replace a file that is in use, rename the new one over "
                      "it, as mv does");
    return CLINFER_ERROR_FAILED;
}

/* Not the time of the last status change, which renaming another file over this one sets too. */
clinfer_status watch_compare(const char *path, int descriptor, const struct stat *opened,
                             clinfer_error *error)
{
    struct stat now;
    bool same = fstat(descriptor, &now) == 0 && now.st_size == opened->st_size &&
                now.st_mtim.tv_sec == opened->st_mtim.tv_sec &&
                now.st_mtim.tv_nsec == opened->st_mtim.tv_nsec;
    return same ? CLINFER_OK : fail_changed(path, error);
}

static clinfer_status check(struct watched *file, clinfer_error *error)
{
    if (watch_compare(file->path, file->descriptor, &file->opened, NULL) != CLINFER_OK)
        file->lost = true;
    return file->lost ? fail_changed(file->path, error) : CLINFER_OK;
}

clinfer_status watch_check(const void *data, clinfer_error *error)
{
    struct watched *file = find(data);
    /* The LLVM in a driver puts its own handler in the place of ours. */
    if (file && guarded)
        install_handler(NULL);
    return file ? check(file, error) : CLINFER_OK;
}

clinfer_status watch_check_all(clinfer_error *error)
{
    clinfer_status status = CLINFER_OK;
    pthread_mutex_lock(&lock);
    for (struct watched *file = files; file && status == CLINFER_OK; file = file->next)
        status = file->data ? check(file, error) : CLINFER_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
