#include "cblas/offload.h"

#include <clinfer/native.h>

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_THRESHOLD 512

static double threshold = DEFAULT_THRESHOLD;
static bool verbose;
/* No driver works in the child of a process that has opened it. */
static atomic_bool started, forked;
static atomic_ulong product_count, offloaded_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static clinfer_compute *compute;
/* The fewest multiplications of a product that the device could not do. */
static double ceiling = INFINITY;

static void after_fork(void)
{
    forked = started;
    product_count = offloaded_count = 0;
}

/* The program's threads have not started yet, so this is the time to set drivers' variables. */
__attribute__((constructor)) static void set_up(void)
{
    const char *text = getenv("CLINFER_VERBOSE");
    verbose = text && text[0] && strcmp(text, "0") != 0;
    text = getenv("CLINFER_CBLAS_THRESHOLD");
    if (text && text[0] && !text[strspn(text, "0123456789")])
        threshold = strtod(text, NULL);
    else if (text && verbose)
        fputs("clinfer: CLINFER_CBLAS_THRESHOLD is not a whole number, and is ignored\n", stderr);
    pthread_atfork(NULL, NULL, after_fork);
    clinfer_environment_apply(NULL, NULL);
}

/* The device is left to the system: its driver may have shut down already. */
__attribute__((destructor)) static void sum_up(void)
{
    if (verbose && product_count > 0)
        fprintf(stderr, "clinfer: %lu of %lu SGEMM calls ran on the device\n", offloaded_count,
                product_count);
}

static void explain(const clinfer_error *error)
{
    if (verbose)
        fprintf(stderr, "clinfer: SGEMM stays with the system's BLAS: %s: %s\n", error->what,
                error->why);
}

/* The harmonic mean of the three sizes is in proportion to the work for each byte copied. */
static bool repays_copies(const struct product *product)
{
    double m = product->m, n = product->n, k = product->k;
    return m * n * k > 0 && product->alpha != 0 &&
           3 * m * n * k >= threshold * (m * n + n * k + k * m);
}

static bool open_device(bool has_blas)
{
    static bool tried;
    clinfer_error error;
    if (!tried && clinfer_compute_create(NULL, &compute, &error) != CLINFER_OK)
        explain(&error);
    tried = true;
    return compute && (!has_blas || clinfer_compute_native(compute));
}

static bool multiply(const struct product *product, bool has_blas)
{
    double work = (double)product->m * product->n * product->k;
    if (work >= ceiling || !open_device(has_blas))
        return false;
    uint64_t cpu_ops = clinfer_compute_report(compute)->cpu_ops;
    clinfer_error error;
    clinfer_status status = clinfer_sgemm(
        compute, (clinfer_layout)product->layout, (clinfer_transpose)product->transpose_a,
        (clinfer_transpose)product->transpose_b, (size_t)product->m, (size_t)product->n,
        (size_t)product->k, product->alpha, product->a, (size_t)product->lda, product->b,
        (size_t)product->ldb, product->beta, product->c, (size_t)product->ldc, &error);
    if (status != CLINFER_OK)
        explain(&error);
    if (status == CLINFER_OK && clinfer_compute_report(compute)->cpu_ops == cpu_ops)
        offloaded_count++;
    else if (has_blas)
        ceiling = work;
    return status == CLINFER_OK;
}

bool offload(const struct product *product, bool has_blas)
{
    if (verbose)
        product_count++;
    if (forked || !repays_copies(product))
        return false;
    started = true;
    pthread_mutex_lock(&lock);
    bool done = multiply(product, has_blas);
    pthread_mutex_unlock(&lock);
    return done;
}
