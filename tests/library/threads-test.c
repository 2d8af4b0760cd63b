/* What the headers promise about threads, on the CPU. CI also runs this under ThreadSanitizer. */
#include "tests/library/jobs.h"
#include "tests/support/unit.h"

#include <pthread.h>

#define MODEL "tests/model/tiny.gguf"
#define THREADS 4

struct worker {
    job_fn *run;
    struct job job;
    clinfer_status status;
};

static pthread_barrier_t start;

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_barrier_wait(&start);
    worker->status = worker->run(&worker->job);
    return NULL;
}

/* The threads go first, so that they also race for whatever is set up once. */
static void check_side_by_side(job_fn *run, struct job job)
{
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    job.platform = "cpu";
    pthread_barrier_init(&start, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.run = run, .job = job};
        require(pthread_create(&threads[i], NULL, work, &workers[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
    require_ok(run(&job), &job.error);
    for (size_t i = 0; i < THREADS; i++) {
        require_ok(workers[i].status, &workers[i].job.error);
        assert_int_equal(workers[i].job.digest, job.digest);
    }
}

static void separate_handles_are_independent(void **state)
{
    (void)state;
    check_side_by_side(job_maths, (struct job){0});
    check_side_by_side(job_kernel, (struct job){0});
    check_side_by_side(job_devices, (struct job){0});
    check_side_by_side(job_doctor, (struct job){0});
    check_side_by_side(job_generate, (struct job){.path = MODEL});
}

static void threads_share_a_model(void **state)
{
    (void)state;
    clinfer_model *model;
    clinfer_error error;
    require_ok(clinfer_model_load(MODEL, NULL, &model, &error), &error);
    check_side_by_side(job_generate, (struct job){.model = model});
    clinfer_model_free(model);
}

int main(void)
{
    setenv("OCL_ICD_VENDORS", "tests/library/", 1); /* which holds no driver */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(separate_handles_are_independent),
        cmocka_unit_test(threads_share_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
