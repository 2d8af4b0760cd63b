/* For a build without libmicrohttpd, which can still serve Wyoming. */
#include "cli/serve/http/http.h"

#include "cli/support/report.h"

int http_check_available(void)
{
    report_failure(EXIT_USAGE, "HTTP", "this clinfer was built without libmicrohttpd");
    report_hint("install libmicrohttpd-dev and build again, or serve only Wyoming with --no-http");
    return EXIT_USAGE;
}

int http_start(struct server *server, const struct guard *guard, int socket, struct http **http)
{
    (void)server, (void)guard, (void)socket, (void)http;
    return http_check_available();
}

void http_drop_overdue(struct http *http)
{
    (void)http;
}

void http_stop_accepting(struct http *http)
{
    (void)http;
}

void http_free(struct http *http)
{
    (void)http;
}
