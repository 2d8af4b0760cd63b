#include "cli/serve/http/peers.h"

#include "base/clock.h"
#include "cli/serve/intake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define SURPLUS_SECONDS 2 /* for a connection past the limit to send its headers */

struct http_peer *http_peers_add(struct http_peers *peers, int socket)
{
    struct http_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->socket = socket;
    peer->surplus = ++peers->server->http_connections > peers->server->settings->connections;
    http_peer_await(peer, AWAIT_HEADERS);
    pthread_mutex_lock(&peers->lock);
    peer->next = peers->first;
    peers->first = peer;
    pthread_mutex_unlock(&peers->lock);
    return peer;
}

void http_peers_remove(struct http_peers *peers, struct http_peer *peer)
{
    if (!peer)
        return;
    pthread_mutex_lock(&peers->lock);
    struct http_peer **link = &peers->first;
    while (*link != peer)
        link = &(*link)->next;
    *link = peer->next;
    pthread_mutex_unlock(&peers->lock);
    peers->server->http_connections--;
    free(peer);
}

static bool is_overdue(const struct server *server, const struct http_peer *peer,
                       enum http_awaited awaited)
{
    /* In this order, a clock that is restarted meanwhile can only err in the client's favour. */
    size_t received = peer->received;
    double began = peer->began, now = clock_seconds();
    if (awaited == AWAIT_NOTHING)
        return false;
    if (now - peer->heard >= server->settings->timeout)
        return true;
    return awaited != AWAIT_READING && (intake_seconds_left(server, began, received) <= 0 ||
                                        (peer->surplus && now - began >= SURPLUS_SECONDS));
}

/* libmicrohttpd takes no reply in the middle of a body, so this one goes past it. */
static void refuse_late_body(const struct server *server, int socket)
{
    bool stopping = server_is_stopping(server);
    const char *why =
        stopping ? "the server is stopping\n" : "the request took too long to arrive (--timeout)\n";
    char reply[256];
    snprintf(reply, sizeof reply,
             "HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: text/plain\r\n"
             "Content-Length: %zu\r\n\r\n%s",
             stopping ? "503 Service Unavailable" : "408 Request Timeout", strlen(why), why);
    send(socket, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void http_peers_drop_overdue(struct http_peers *peers)
{
    pthread_mutex_lock(&peers->lock);
    for (const struct http_peer *peer = peers->first; peer; peer = peer->next) {
        enum http_awaited awaited = peer->awaited;
        if (!is_overdue(peers->server, peer, awaited))
            continue;
        if (awaited == AWAIT_BODY)
            refuse_late_body(peers->server, peer->socket);
        shutdown(peer->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&peers->lock);
}

void http_peer_await(struct http_peer *peer, enum http_awaited awaited)
{
    peer->began = peer->heard = clock_seconds();
    peer->received = 0;
    peer->awaited = awaited;
}

void http_peer_count_body(struct http_peer *peer, size_t size)
{
    peer->heard = clock_seconds();
    peer->received += size;
}
