#include "cli/hub/http.h"

#include "cli/report.h"

static int refuse(const char *repository)
{
    report_failure(EXIT_FAILED, repository, "this clinfer was built without downloads");
    report_hint("install libcurl's development package and build again, or use a local file");
    return EXIT_FAILED;
}

int http_describe(const char *repository, json_t **description)
{
    *description = NULL;
    return refuse(repository);
}

int http_download(const char *repository, const char *commit, const char *file, long long size,
                  int descriptor)
{
    (void)commit, (void)file, (void)size, (void)descriptor;
    return refuse(repository);
}
