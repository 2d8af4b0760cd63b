#include "cblas/system.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>

static const char *const usual_names[] = {"libblas.so.3", "libcblas.so.3", "libopenblas.so.0",
                                          "libflexiblas.so.3"};

static _Atomic(void *) cblas, fortran;
static atomic_bool searched;

/* CLBlast can be built with a cblas_sgemm too, which would choose a device of its own. */
static bool is_blas(void *library, void *function)
{
    Dl_info ours, its, clblast;
    if (!function || !dladdr(function, &its) || !dladdr(&searched, &ours) ||
        its.dli_fbase == ours.dli_fbase)
        return false;
    void *marker = dlsym(library, "CLBlastSgemm");
    return !marker || !dladdr(marker, &clblast) || clblast.dli_fbase != its.dli_fbase;
}

/* A library that has the function stays open. */
static void *find_in(const char *path, int flags, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | flags);
    if (!library)
        return NULL;
    void *function = dlsym(library, name);
    if (is_blas(library, function))
        return function;
    dlclose(library);
    return NULL;
}

struct loaded {
    size_t to_skip;
    char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *info, size_t size, void *user)
{
    (void)size;
    struct loaded *loaded = user;
    if (loaded->to_skip-- > 0)
        return 0;
    snprintf(loaded->path, sizeof loaded->path, "%s", info->dlpi_name);
    return 1;
}

/* The linker's own search misses a BLAS that came with a plug-in, as Python's modules do. */
static void *find_in_loaded(const char *name)
{
    void *function = NULL;
    for (size_t index = 0; !function; index++) {
        struct loaded loaded = {.to_skip = index};
        if (!dl_iterate_phdr(copy_path, &loaded))
            break;
        function = loaded.path[0] ? find_in(loaded.path, RTLD_NOLOAD, name) : NULL;
    }
    return function;
}

static void *find(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    if (!is_blas(RTLD_NEXT, function))
        function = find_in_loaded(name);
    for (size_t index = 0; !function && index < sizeof usual_names / sizeof *usual_names; index++)
        function = find_in(usual_names[index], 0, name);
    return function;
}

/* Threads may search side by side: a lock could deadlock with the dynamic linker's. */
struct system_blas system_blas(void)
{
    if (!searched) {
        cblas = find("cblas_sgemm");
        fortran = find("sgemm_");
        searched = true;
    }
    return (struct system_blas){(cblas_sgemm_fn *)cblas, (fortran_sgemm_fn *)fortran};
}
