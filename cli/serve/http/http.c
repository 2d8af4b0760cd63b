#include "cli/serve/http/http.h"

#include "base/sizes.h"
#include "cli/serve/http/body.h"
#include "cli/serve/http/peers.h"
#include "cli/serve/sockets.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#define CONNECTION_MEMORY ((size_t)64 << 10) /* which bounds the headers */
#define LARGE_BODY ((size_t)256 << 10)
#define REPLY_BLOCK ((size_t)16 << 10)

/* The page may use its own files and routes, and cannot make HTML of a string. */
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "                \
    "img-src data:; media-src blob:; base-uri 'none'; form-action 'none'; "                        \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

struct http {
    struct server *server;
    const struct guard *guard;
    struct MHD_Daemon *daemon;
    struct http_peers peers;
};

struct request {
    struct exchange exchange;
    struct MHD_Connection *connection;
    struct http_peer *peer;
    const struct route *route;
    const char *origin; /* if it is allowed */
    struct http_body body;
    bool preflight;
    bool unread; /* it was answered before its body came */

    char *piece; /* of a stream */
    size_t piece_size, piece_sent;
    bool stream_ended;
};

static const char *header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

static bool make_piece(struct request *request)
{
    const struct reply_stream *stream = &request->exchange.stream;
    free(request->piece);
    request->piece = NULL;
    request->piece_sent = 0;
    FILE *out = open_memstream(&request->piece, &request->piece_size);
    if (!out)
        return false;
    http_peer_await(request->peer, AWAIT_NOTHING);
    request->stream_ended = !stream->more(stream->state, out);
    http_peer_await(request->peer, AWAIT_READING);
    return fclose(out) == 0 && request->exchange.refusal.status != STATUS_CLIENT_GONE;
}

static ssize_t read_stream(void *user, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct request *request = user;
    http_peer_await(request->peer, AWAIT_READING);
    while (request->piece_sent == request->piece_size) {
        if (request->stream_ended)
            return MHD_CONTENT_READER_END_OF_STREAM;
        if (!make_piece(request))
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = request->piece_size - request->piece_sent;
    size = size < room ? size : room;
    memcpy(out, request->piece + request->piece_sent, size);
    request->piece_sent += size;
    return (ssize_t)size;
}

/* In blocks, to see whether the client still reads. */
static ssize_t read_reply(void *user, uint64_t position, char *out, size_t room)
{
    struct request *request = user;
    http_peer_await(request->peer, AWAIT_READING);
    size_t size = request->exchange.reply_size - (size_t)position;
    size = size < room ? size : room;
    memcpy(out, (const char *)request->exchange.reply + position, size);
    return (ssize_t)size;
}

static void add_headers(const struct request *request, enum http_status status,
                        struct MHD_Response *response)
{
    const struct exchange *exchange = &request->exchange;
    const char *asked =
        request->preflight ? header(request, "Access-Control-Request-Headers") : NULL;
    bool busy = status == STATUS_TOO_MANY || status == STATUS_UNAVAILABLE;
    bool streams = exchange->stream.more && status == STATUS_OK;
    const char *methods = request->route->body == BODY_NONE ? "GET, HEAD" : "POST";
    const char *stream_type = exchange->dialect == DIALECT_OLLAMA
                                  ? "application/x-ndjson"
                                  : "text/event-stream; charset=utf-8";
    const char *const headers[][2] = {
        {"Content-Type", streams ? stream_type : exchange->reply_type},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", CONTENT_POLICY},
        {"X-Accel-Buffering", streams ? "no" : NULL},
        {"Retry-After", busy ? "1" : NULL},
        {"WWW-Authenticate", status == STATUS_UNAUTHORIZED ? "Bearer" : NULL},
        {"Allow", status == STATUS_BAD_METHOD ? methods : NULL},
        {"Access-Control-Allow-Origin", request->origin},
        {"Access-Control-Allow-Methods", request->preflight ? methods : NULL},
        {"Access-Control-Allow-Headers", asked},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
}

static enum MHD_Result send_reply(struct request *request)
{
    struct exchange *exchange = &request->exchange;
    if (!exchange->reply && !exchange->stream.more && !request->preflight)
        refuse_no_memory(&exchange->refusal);
    if (exchange->refusal.status == STATUS_CLIENT_GONE)
        return MHD_NO;
    if (exchange->refusal.status)
        exchange_reply_json(exchange, exchange_error_json(exchange));
    enum http_status status = exchange_status(exchange);
    if (status == STATUS_OK && request->preflight)
        status = STATUS_NO_CONTENT;
    bool streams = status == STATUS_OK && exchange->stream.more;
    struct MHD_Response *response = MHD_create_response_from_callback(
        streams ? MHD_SIZE_UNKNOWN : exchange->reply_size, REPLY_BLOCK,
        streams ? read_stream : read_reply, request, NULL);
    if (!response)
        return MHD_NO;
    add_headers(request, status, response);
    http_peer_await(request->peer, AWAIT_READING);
    enum MHD_Result result = MHD_queue_response(request->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static bool check_room(const struct request *request, struct refusal *refusal)
{
    const struct server *server = request->exchange.server;
    if (server_is_stopping(server))
        return refuse_stopping(refusal);
    if (request->peer->surplus && server->http_connections > server->settings->connections)
        return refuse_connection(refusal);
    request->peer->surplus = false;
    return true;
}

static bool check_method(const struct request *request, const char *method, struct refusal *refusal)
{
    const struct route *route = request->route;
    if (!route->answer)
        return refuse(refusal, STATUS_NOT_FOUND, "there is nothing at '%.200s'",
                      request->exchange.path);
    return route_takes(route, method) ||
           refuse(refusal, STATUS_BAD_METHOD, "%s takes %s", route->path,
                  route->body == BODY_NONE ? "GET" : "POST");
}

/* LibreTranslate's clients send theirs in the body. */
static bool awaits_key(const struct request *request)
{
    return request->route->body == BODY_FIELDS && !header(request, "Authorization") &&
           !header(request, "X-Api-Key");
}

/* Everything that the headers alone decide. */
static bool admit(const struct guard *guard, struct request *request, const char *method)
{
    struct exchange *exchange = &request->exchange;
    struct refusal *refusal = &exchange->refusal;
    const struct route *route = request->route;
    if (!guard_check_host(guard, header(request, "Host"), refusal) ||
        !guard_check_origin(guard, header(request, "Origin"), header(request, "Host"),
                            header(request, "Sec-Fetch-Site"), refusal))
        return false;
    request->origin = header(request, "Origin");
    if (!check_room(request, refusal))
        return false;
    request->preflight = request->origin && strcmp(method, "OPTIONS") == 0;
    if (request->preflight)
        return http_body_begin(&request->body, exchange, BODY_NONE, request->connection);
    return (route->needs == NEEDS_NOTHING || awaits_key(request) ||
            guard_check_key(guard, header(request, "Authorization"), header(request, "X-Api-Key"),
                            &exchange->key, refusal)) &&
           check_method(request, method, refusal) &&
           route_has_its_model(route, exchange->server, refusal) &&
           http_body_begin(&request->body, exchange, route->body, request->connection);
}

static enum MHD_Result begin(struct http *http, struct MHD_Connection *connection, const char *path,
                             const char *method, void **state)
{
    struct http_peer *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct request *request = *state = peer ? calloc(1, sizeof *request) : NULL;
    if (!request)
        return MHD_NO;
    http->server->http_requests++;
    request->connection = connection;
    request->peer = peer;
    request->route = route_find(path, method);
    request->exchange.server = http->server;
    request->exchange.dialect = request->route->dialect;
    request->exchange.path = path;
    request->exchange.socket = peer->socket;
    http_peer_await(peer, AWAIT_NOTHING);
    if (admit(http->guard, request, method)) {
        http_peer_await(peer, AWAIT_BODY);
        return MHD_YES;
    }
    request->unread = header(request, "Content-Length") || header(request, "Transfer-Encoding");
    return send_reply(request);
}

/* Called with the headers, with each part of the body, and once more at its end. */
static enum MHD_Result handle(void *user, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *size, void **state)
{
    (void)version;
    struct request *request = *state;
    if (!request)
        return begin(user, connection, path, method, state);
    if (*size) {
        http_peer_count_body(request->peer, *size);
        bool goes_on = http_body_add(&request->body, data, *size);
        *size = 0;
        return goes_on ? MHD_YES : MHD_NO;
    }
    http_peer_await(request->peer, AWAIT_NOTHING);
    struct exchange *exchange = &request->exchange;
    if (http_body_end(&request->body) && !request->preflight &&
        (!awaits_key(request) || guard_check_key(((struct http *)user)->guard, NULL,
                                                 json_text_at(exchange->object, "api_key"),
                                                 &exchange->key, &exchange->refusal)))
        route_answer(request->route, &request->exchange);
    return send_reply(request);
}

static void finish(void *user, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode why)
{
    (void)connection;
    struct request *request = *state;
    if (!request)
        return;
    *state = NULL;
    struct exchange *exchange = &request->exchange;
    if (exchange->stream.free)
        exchange->stream.free(exchange->stream.state);
    server_give_language(exchange->server, exchange->language, exchange->unloads);
    http_body_free(&request->body);
    if (why != MHD_REQUEST_TERMINATED_COMPLETED_OK)
        refuse_gone(&exchange->refusal);
    else if (request->unread)
        peer_drain(exchange->socket);
    http_peer_await(request->peer, AWAIT_HEADERS);
    route_count_reply(request->route, exchange_status(exchange));
    report_debug("%s: %u %s", request->route->path, (unsigned)exchange_status(exchange),
                 exchange->refusal.message);
    json_decref(exchange->object);
    free(exchange->reply);
    free(request->piece);
#ifdef __GLIBC__
    /* Its small values would otherwise stay in this thread's arena. */
    if (request->body.received > LARGE_BODY)
        malloc_trim(0);
#endif
    free(request);
    ((struct http *)user)->server->http_requests--;
}

static void track_connection(void *peers, struct MHD_Connection *connection, void **context,
                             enum MHD_ConnectionNotificationCode what)
{
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *context = http_peers_add(
            peers,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        http_peers_remove(peers, *context);
}

int http_check_available(void)
{
    return EXIT_DONE;
}

int http_start(struct server *server, const struct guard *guard, int socket, struct http **http)
{
    struct http *created = malloc(sizeof *created);
    if (!created)
        return report_no_memory();
    *created = (struct http){
        .server = server,
        .guard = guard,
        .peers = {.server = server, .lock = PTHREAD_MUTEX_INITIALIZER},
    };
    /* clang-format off */
    created->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        handle, created,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, server->settings->connections + SURPLUS_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_NOTIFY_COMPLETED, finish, created,
        MHD_OPTION_NOTIFY_CONNECTION, track_connection, &created->peers,
        MHD_OPTION_END);
    /* clang-format on */
    if (!created->daemon) {
        free(created);
        return report_failure(EXIT_FAILED, "HTTP", "libmicrohttpd could not start");
    }
    *http = created;
    return EXIT_DONE;
}

void http_drop_overdue(struct http *http)
{
    if (http)
        http_peers_drop_overdue(&http->peers);
}

void http_stop_accepting(struct http *http)
{
    if (http)
        MHD_quiesce_daemon(http->daemon);
}

void http_free(struct http *http)
{
    if (http)
        MHD_stop_daemon(http->daemon);
    free(http);
}
