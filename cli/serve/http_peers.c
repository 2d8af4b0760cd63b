#include "cli/serve/http_peers.h"

#include "cli/progress.h"
#include "cli/serve/intake.h"

#include <stdlib.h>
#include <sys/socket.h>

#define SURPLUS_SECONDS 2 /* for a connection past the limit to send its headers */

struct http_peer *http_peers_add(struct http_peers *peers, int socket)
{
    struct http_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->socket = socket;
    peer->surplus = ++peers->server->http_connections > peers->server->settings->connections;
    http_peer_start_clock(peer);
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

static bool is_overdue(const struct server *server, const struct http_peer *peer)
{
    /* In this order, a clock that is restarted meanwhile can only err in the client's favour. */
    size_t received = peer->received;
    double began = peer->began;
    return began > 0 && (intake_seconds_left(server, began, received) <= 0 ||
                         (peer->surplus && seconds_now() - began >= SURPLUS_SECONDS));
}

void http_peers_drop_overdue(struct http_peers *peers)
{
    pthread_mutex_lock(&peers->lock);
    for (const struct http_peer *peer = peers->first; peer; peer = peer->next)
        if (is_overdue(peers->server, peer))
            shutdown(peer->socket, SHUT_RDWR);
    pthread_mutex_unlock(&peers->lock);
}

void http_peer_start_clock(struct http_peer *peer)
{
    peer->began = seconds_now();
    peer->received = 0;
}

void http_peer_stop_clock(struct http_peer *peer)
{
    peer->began = 0;
}
