#include "cli/hub/http.h"

#include "cli/report.h"

static int refuse(const char *repository)
{
    report_failure(EXIT_FAILED, repository, "this clinfer was built without downloads");
    report_hint("build it again with libcurl's and Nettle's headers, or use a local file");
    return EXIT_FAILED;
}

int http_describe(const char *repository, json_t **description)
{
    *description = NULL;
    return refuse(repository);
}

int http_download(const struct hub_file *file, int descriptor)
{
    (void)descriptor;
    return refuse(file->repository);
}
