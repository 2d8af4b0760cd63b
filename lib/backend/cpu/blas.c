#include "backend/cpu/blas.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libopenblas.so.0"

/* From cblas.h, which the build does not need. */
enum {
    ROW_MAJOR = 101,
    AS_STORED = 111,
    TRANSPOSED = 112,
    NOT_PARALLEL = 0,
    PARALLEL_BY_OPENMP = 2,
};

/* The thread count belongs to the process, so this is shared by all backends. */
static struct {
    void (*sgemm)(int order, int a_form, int b_form, int m, int n, int k, float alpha,
                  const float *a, int a_stride, const float *b, int b_stride, float beta, float *c,
                  int c_stride);
    int (*get_threads)(void);
    void (*set_threads)(int count);
    int (*get_parallel)(void);
    bool loaded;
    size_t users;
    int host_threads;
} openblas;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Another thread may have held the lock, or been inside a product, as the program forked. */
static void forget_other_threads(void)
{
    pthread_mutex_init(&lock, NULL);
    openblas.users = 0;
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
}

static bool find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static bool load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return false;
    bool complete = find(library, "cblas_sgemm", &openblas.sgemm) &&
                    find(library, "openblas_get_num_threads", &openblas.get_threads) &&
                    find(library, "openblas_set_num_threads", &openblas.set_threads) &&
                    find(library, "openblas_get_parallel", &openblas.get_parallel);
    dlclose(library);
    /* A build without threads need not be safe to call from several. */
    return complete && openblas.get_parallel() != NOT_PARALLEL;
}

bool blas_enter(struct blas *blas)
{
    if (blas->missing)
        return false;
    pthread_mutex_lock(&lock);
    openblas.loaded = openblas.loaded || load();
    blas->missing = !openblas.loaded;
    if (openblas.loaded && openblas.users++ == 0) {
        openblas.host_threads = openblas.get_threads();
        openblas.set_threads(1);
    }
    pthread_mutex_unlock(&lock);
    if (blas->missing)
        log_debug(blas->logger,
                  "no threaded " LIBRARY " was found, so built-in kernels do its work");
    return !blas->missing;
}

void blas_leave(void)
{
    pthread_mutex_lock(&lock);
    if (--openblas.users == 0)
        openblas.set_threads(openblas.host_threads);
    pthread_mutex_unlock(&lock);
}

void blas_multiply(struct floats weights, struct floats x, size_t width, bool accumulate,
                   struct floats out)
{
    /* OpenMP keeps a count for each thread. */
    if (openblas.get_parallel() == PARALLEL_BY_OPENMP)
        openblas.set_threads(1);
    openblas.sgemm(ROW_MAJOR, AS_STORED, TRANSPOSED, (int)x.rows, (int)weights.rows, (int)width, 1,
                   x.data, (int)x.stride, weights.data, (int)weights.stride, accumulate ? 1 : 0,
                   out.data, (int)out.stride);
}
