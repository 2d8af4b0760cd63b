#include "base/cores.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "base/threads.h"
#include "tests/support/unit.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define THREADS 9
#define MOST_TASKS 40

struct tally {
    int runs[MOST_TASKS];
    atomic_int busy[THREADS];
    atomic_int clashes, arrived;
};

static void count_run(void *context, size_t index, size_t thread)
{
    struct tally *tally = context;
    if (thread >= THREADS || atomic_fetch_add(&tally->busy[thread], 1) != 0) {
        tally->clashes++;
        return;
    }
    if (index == 7)
        sched_yield();
    tally->runs[index]++;
    tally->busy[thread]--;
}

static void every_task_runs_once(void **state)
{
    (void)state;
    struct threads *threads;
    clinfer_error error;
    require_ok(threads_create(THREADS, &threads, &error), &error);
    for (size_t round = 0; round < 2000; round++) {
        struct tally tally = {0};
        threads_run(threads, round % MOST_TASKS, count_run, &tally);
        assert_int_equal(tally.clashes, 0);
        for (size_t i = 0; i < MOST_TASKS; i++)
            assert_int_equal(tally.runs[i], i < round % MOST_TASKS);
    }
    threads_free(threads);
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
}

/* Gives up after a minute, so that a lost wake-up fails instead of hanging. */
static void wait_for_all(void *context, size_t index, size_t thread)
{
    struct tally *tally = context;
    tally->arrived++;
    for (int naps = 0; tally->arrived < THREADS && naps < 12000; naps++)
        nap();
    if (thread != 0)
        nap();
    tally->runs[index] = tally->arrived;
}

static void sleeping_threads_are_woken(void **state)
{
    (void)state;
    struct threads *threads;
    clinfer_error error;
    require_ok(threads_create(THREADS, &threads, &error), &error);
    for (size_t round = 0; round < 3; round++) {
        struct tally tally = {0};
        threads_run(threads, THREADS, wait_for_all, &tally);
        for (size_t i = 0; i < THREADS; i++)
            assert_int_equal(tally.runs[i], THREADS);
        nap();
    }
    threads_free(threads);
}

static void too_many_threads_are_refused(void **state)
{
    (void)state;
    struct threads *threads;
    clinfer_error error;
    assert_int_equal(threads_create(MAX_THREADS + 1, &threads, &error), CLINFER_ERROR_INPUT);
    assert_non_null(strstr(error.why, "1024"));
    threads_free(threads);
}

static int make_root(void **state)
{
    char *root = *state = strdup("cores-XXXXXX");
    return !root || !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_root(void **state)
{
    int result = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

static void put(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    require(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

/* With one processor, no limit could be told from none. */
static cpu_set_t several_processors(void)
{
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    if (CPU_COUNT(&allowed) < 2)
        skip();
    return allowed;
}

static void cores_follow_affinity_and_topology(void **state)
{
    cpu_set_t allowed = several_processors(), one;
    assert_int_equal(cores_available(*state), CPU_COUNT(&allowed));

    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
    assert_int_equal(cores_available(*state), 1);
    require(sched_setaffinity(0, sizeof allowed, &allowed) == 0);

    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char name[128];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list",
                 cpu);
        if (CPU_ISSET(cpu, &allowed))
            put(*state, name, "0-1023\n");
    }
    assert_int_equal(cores_available(*state), 1);
}

static void cores_follow_either_kind_of_quota(void **state)
{
    cpu_set_t allowed = several_processors();
    put(*state, "proc/self/cgroup", "0::/user/job\n");
    put(*state, "sys/fs/cgroup/user/job/cpu.max", "max 100000\n");
    assert_int_equal(cores_available(*state), CPU_COUNT(&allowed));
    put(*state, "sys/fs/cgroup/user/cpu.max", "150000 100000\n");
    assert_int_equal(cores_available(*state), 2);
    put(*state, "sys/fs/cgroup/cpu.max", "50000 100000\n");
    assert_int_equal(cores_available(*state), 1);

    put(*state, "proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cores_available(*state), CPU_COUNT(&allowed));
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    assert_int_equal(cores_available(*state), 1);
}

static void memory_follows_the_machine_and_either_kind_of_group(void **state)
{
    put(*state, "proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
    put(*state, "proc/self/status", "RssAnon:\t 1000 kB\n");
    put(*state, "proc/self/cgroup", "0::/user/job\n");
    put(*state, "sys/fs/cgroup/user/job/memory.max", "max\n");
    assert_int_equal(memory_available(*state), 8000 * 1024);
    put(*state, "sys/fs/cgroup/user/memory.max", "4096000\n");
    assert_int_equal(memory_available(*state), 3000 * 1024);
    put(*state, "proc/self/cgroup", "4:memory:/docker/abc\n");
    put(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "512000\n");
    assert_int_equal(memory_available(*state), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(sleeping_threads_are_woken),
        cmocka_unit_test(too_many_threads_are_refused),
        cmocka_unit_test_setup_teardown(cores_follow_affinity_and_topology, make_root, remove_root),
        cmocka_unit_test_setup_teardown(cores_follow_either_kind_of_quota, make_root, remove_root),
        cmocka_unit_test_setup_teardown(memory_follows_the_machine_and_either_kind_of_group,
                                        make_root, remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
