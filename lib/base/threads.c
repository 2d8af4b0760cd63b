/* A loop is over when its tasks are, whichever threads ran them. Nobody waits for a worker that
 * has not claimed a task, so a pool larger than the free cores costs little. */
#include "base/threads.h"

#include "base/clock.h"
#include "base/cores.h"
#include "base/forks.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#define CACHE_LINE 64
/* Longer than the gaps between a token's ops, and short beside a time slice. */
#define SPIN_SECONDS 200e-6
#define SPINS_PER_YIELD 128

/* Something that threads wait for: first spinning, then asleep. */
struct event {
    alignas(CACHE_LINE) atomic_long counter;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
};

struct worker {
    struct threads *pool;
    pthread_t handle;
};

struct threads {
    struct event unclaimed;  /* tasks that nobody has taken; below 0 means none too */
    struct event unfinished; /* minus the tasks that have not ended */

    /* Read only while holding a task, so never while they change. */
    task_fn *task;
    void *context;
    size_t task_count;

    atomic_bool stopping;
    unsigned launched; /* the fork_generation() that has the workers, or 0 */
    size_t count, worker_count;
    struct worker *workers;
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static bool spin_until(struct event *event, long least)
{
    double deadline = 0;
    for (;;) {
        for (int i = 0; i < SPINS_PER_YIELD; i++) {
            if (atomic_load(&event->counter) >= least)
                return true;
            relax();
        }
        if (deadline == 0)
            deadline = clock_seconds() + SPIN_SECONDS;
        else if (clock_seconds() > deadline)
            return false;
        /* The thread we wait for may need this very core. */
        sched_yield();
    }
}

static void event_wait(struct event *event, long least)
{
    if (spin_until(event, least))
        return;
    pthread_mutex_lock(&event->lock);
    atomic_fetch_add(&event->sleepers, 1);
    while (atomic_load(&event->counter) < least)
        pthread_cond_wait(&event->changed, &event->lock);
    atomic_fetch_sub(&event->sleepers, 1);
    pthread_mutex_unlock(&event->lock);
}

/* Call after changing the counter. */
static void event_wake(struct event *event)
{
    if (atomic_load(&event->sleepers) == 0)
        return;
    pthread_mutex_lock(&event->lock);
    pthread_cond_broadcast(&event->changed);
    pthread_mutex_unlock(&event->lock);
}

static void run_tasks(struct threads *pool, size_t thread)
{
    long finished = 0;
    for (long left; (left = atomic_fetch_sub(&pool->unclaimed.counter, 1)) > 0; finished++) {
        if (atomic_load(&pool->stopping))
            return;
        pool->task(pool->context, pool->task_count - (size_t)left, thread);
    }
    if (finished && atomic_fetch_add(&pool->unfinished.counter, finished) == -finished)
        event_wake(&pool->unfinished);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct threads *pool = worker->pool;
    while (!atomic_load(&pool->stopping)) {
        event_wait(&pool->unclaimed, 1);
        run_tasks(pool, 1 + (size_t)(worker - pool->workers));
    }
    return NULL;
}

/* A forked child has no workers, but their places among the sleepers. */
static void forget_workers(struct threads *pool)
{
    pool->unclaimed = pool->unfinished =
        (struct event){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    pool->worker_count = 0;
}

static void launch_workers(struct threads *pool)
{
    forget_workers(pool);
    /* Signals sent to the process belong to the program's own threads. */
    sigset_t blocked, saved;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved);
    for (; pool->worker_count + 1 < pool->count; pool->worker_count++) {
        struct worker *worker = &pool->workers[pool->worker_count];
        worker->pool = pool;
        if (pthread_create(&worker->handle, NULL, work, worker) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    pool->launched = fork_generation();
}

clinfer_status threads_create(size_t count, struct threads **threads, clinfer_error *error)
{
    *threads = NULL;
    if (count > MAX_THREADS)
        return FAIL(error, CLINFER_ERROR_INPUT, "cannot start the CPU threads",
                    "%zu were asked for, and the limit is %d", count, MAX_THREADS);
    if (count == 0)
        count = cores_available("");
    struct threads *pool = aligned_alloc(alignof(struct threads), sizeof *pool);
    struct worker *workers = calloc(count, sizeof *workers);
    if (!pool || !workers) {
        free(pool);
        free(workers);
        return FAIL_MEMORY(error, "cannot start the CPU threads");
    }
    *pool = (struct threads){.count = count, .workers = workers};
    *threads = pool;
    return CLINFER_OK;
}

void threads_free(struct threads *threads)
{
    if (!threads)
        return;
    if (threads->launched != fork_generation())
        forget_workers(threads);
    atomic_store(&threads->stopping, true);
    atomic_store(&threads->unclaimed.counter, (long)threads->count);
    event_wake(&threads->unclaimed);
    for (size_t i = 0; i < threads->worker_count; i++)
        pthread_join(threads->workers[i].handle, NULL);
    free(threads->workers);
    free(threads);
}

size_t threads_count(const struct threads *threads)
{
    return threads->count;
}

void threads_run(struct threads *threads, size_t count, task_fn *task, void *context)
{
    if (count <= 1 || threads->count == 1) {
        for (size_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    if (threads->launched != fork_generation())
        launch_workers(threads);
    threads->task = task;
    threads->context = context;
    threads->task_count = count;
    atomic_store(&threads->unfinished.counter, -(long)count);
    atomic_store(&threads->unclaimed.counter, (long)count);
    event_wake(&threads->unclaimed);
    run_tasks(threads, 0);
    event_wait(&threads->unfinished, 0);
}
