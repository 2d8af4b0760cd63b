#include "io/hub/hub.h"

clinfer_status http_get(struct request *request)
{
    clinfer_error *error = request->fetch->error;
    error_set(error, CLINFER_ERROR_FAILED, request->what.text,
              "this clinfer was built without downloads");
    error_hint(error, "build it again with libcurl's and Nettle's headers, or use a local file");
    return CLINFER_ERROR_FAILED;
}

bool digest_of(struct fetch *fetch, const char *file, int descriptor, enum digest_kind kind,
               struct digest *digest)
{
    (void)fetch, (void)file, (void)descriptor, (void)kind;
    *digest = (struct digest){""};
    return true;
}
