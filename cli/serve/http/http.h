/* HTTP through libmicrohttpd, with a thread for each connection. */
#pragma once

#include "cli/serve/http/guard.h"
#include "cli/serve/server.h"

struct http;

/* Fails in a build without libmicrohttpd. */
int http_check_available(void);
/* `socket` is listening, and stays the caller's. */
int http_start(struct server *server, const struct guard *guard, int socket, struct http **http);
/* The rest take NULL. */

/* Closes the connections that are too slow to send a request; to be called often. */
void http_drop_overdue(struct http *http);
void http_stop_accepting(struct http *http);
/* After http_stop_accepting. Closes every connection. */
void http_free(struct http *http);
