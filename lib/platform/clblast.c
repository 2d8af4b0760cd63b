#include "platform/clblast.h"

#include "base/cache.h"
#include "base/text.h"
#include "platform/guarded.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct clblast loaded;
static char problem[512];

static void find(void *handle, const char *name, void *slot)
{
    void *address = dlsym(handle, name);
    memcpy(slot, &address, sizeof address);
    if (!address)
        snprintf(problem, sizeof problem, "the library lacks %s; it must be 1.5.3 or newer", name);
}

static void load(void)
{
    void *handle = dlopen("libclblast.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!handle) {
        STORE(problem, dlerror());
        return;
    }
    find(handle, "CLBlastSgemmWithTempBuffer", &loaded.sgemm);
    find(handle, "CLBlastSGemmTempBufferSize", &loaded.sgemm_temporary_size);
    find(handle, "CLBlastOverrideParameters", &loaded.override_parameters);
    find(handle, "CLBlastClearCache", &loaded.clear_cache);
    Dl_info info;
    char resolved[PATH_MAX];
    if (!problem[0] && dladdr((void *)loaded.sgemm, &info) && realpath(info.dli_fname, resolved))
        STORE(loaded.path, resolved);
    struct bytes identity = {0};
    cache_key_add_file(&identity, loaded.path);
    STORE(loaded.identity, identity.failed ? "" : identity.data);
    bytes_free(&identity);
    guarded_wrap_clblast(&loaded);
}

clinfer_status clblast_load(const struct clblast **clblast, clinfer_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *clblast = problem[0] ? NULL : &loaded;
    if (*clblast)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_DEVICE, "CLBlast", "CLBlast cannot be loaded: %s", problem);
    error_hint(error, "install libclblast1 (Debian, Ubuntu) or clblast (Fedora, Arch)");
    return CLINFER_ERROR_DEVICE;
}
