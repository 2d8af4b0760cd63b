#include "io/hub/http.h"

#include "cli/support/report.h"

static int refuse(const char *repository)
{
    report_failure(EXIT_FAILED, repository, "this clinfer was built without downloads");
    report_hint("build it again with libcurl's and Nettle's headers, or use a local file");
    return EXIT_FAILED;
}

int http_describe(const struct hub_name *name, json_t **description, struct path *why)
{
    (void)why;
    *description = NULL;
    return refuse(name->repository);
}

int http_download(const struct hub_file *file, int descriptor, struct digest *sha256)
{
    (void)descriptor, (void)sha256;
    return refuse(file->repository);
}

int http_download_start(const struct hub_file *file, int descriptor)
{
    (void)descriptor;
    return refuse(file->repository);
}

bool digest_of(int descriptor, enum digest_kind kind, const char *label, struct digest *digest)
{
    (void)descriptor, (void)kind, (void)label;
    *digest = (struct digest){""};
    return true;
}
