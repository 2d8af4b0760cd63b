/* A CLBlast whose SGEMM does as $FAKE_CLBLAST says: "fail", "abort", or else claim success and
 * compute nothing. Callers pass more arguments than these functions look at. */
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    INVALID_LOCAL_MEMORY_USAGE = -2046
};

EXPORTED int CLBlastSgemmWithTempBuffer(void)
{
    const char *how = getenv("FAKE_CLBLAST");
    if (how && strcmp(how, "abort") == 0)
        abort();
    return how && strcmp(how, "fail") == 0 ? INVALID_LOCAL_MEMORY_USAGE : 0;
}

EXPORTED int CLBlastSGemmTempBufferSize(void)
{
    return 0;
}

EXPORTED int CLBlastOverrideParameters(void)
{
    return 0;
}

EXPORTED int CLBlastClearCache(void)
{
    return 0;
}
