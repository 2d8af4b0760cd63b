#include "cli/serve/sockets.h"

#include "base/clock.h"
#include "cli/support/report.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DRAIN_SECONDS 2
#define URI_SCHEME "tcp://"

static void name_address(struct listener *listener, const char *host, const char *port)
{
    snprintf(listener->address, sizeof listener->address,
             strchr(host, ':') ? "[%.100s]:%.8s" : "%.100s:%.8s", host, port);
}

static void learn_address(struct listener *listener)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(listener->socket, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return;
    name_address(listener, host, port);
    listener->loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
}

static bool bind_to(struct listener *listener, const struct addrinfo *address)
{
    const int on = 1, off = 0;
    listener->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0)
        return false;
    setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(listener->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (address->ai_family == AF_INET6)
        setsockopt(listener->socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    return bind(listener->socket, address->ai_addr, address->ai_addrlen) == 0;
}

int listener_bind(struct listener *listener, const char *host, unsigned port, const char *flag)
{
    char service[16], bare[NI_MAXHOST];
    snprintf(service, sizeof service, "%u", port);
    host += *host == '[';
    snprintf(bare, sizeof bare, "%.*s", (int)strcspn(host, "]"), host);
    *listener = (struct listener){.socket = -1};
    name_address(listener, bare, service);

    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int problem = getaddrinfo(bare, service, &hints, &found);
    if (problem)
        return report_failure(EXIT_USAGE, listener->address, "%s", gai_strerror(problem));
    /* Of the two addresses of localhost, every client tries 127.0.0.1. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    problem = bind_to(listener, chosen) ? 0 : errno;
    freeaddrinfo(found);
    if (!problem) {
        learn_address(listener);
        return EXIT_DONE;
    }
    report_failure(EXIT_FAILED, listener->address, "cannot listen there: %s", strerror(problem));
    if (problem == EADDRINUSE)
        report_hint("another program has that port; stop it, or choose another with %s", flag);
    else if (problem == EACCES)
        report_hint("ports below 1024 need privileges; choose another with %s", flag);
    else if (problem == EADDRNOTAVAIL)
        report_hint("give an address of this machine, or 0.0.0.0 for all of them");
    return EXIT_FAILED;
}

int listener_bind_uri(struct listener *listener, const char *uri)
{
    *listener = (struct listener){.socket = -1};
    const char *colon = strrchr(uri, ':');
    if (strncmp(uri, URI_SCHEME, strlen(URI_SCHEME)) == 0 && colon > uri + strlen(URI_SCHEME)) {
        const char *start = uri + strlen(URI_SCHEME);
        char host[NI_MAXHOST], *end;
        snprintf(host, sizeof host, "%.*s", (int)(colon - start), start);
        unsigned long port = strtoul(colon + 1, &end, 10);
        if (end > colon + 1 && (!*end || strcmp(end, "/") == 0) && port <= UINT16_MAX)
            return listener_bind(listener, host, (unsigned)port, "--uri");
    }
    return report_failure(EXIT_USAGE, "--uri", "expected " URI_SCHEME "HOST:PORT, not '%s'", uri);
}

int listener_start(const struct listener *listener)
{
    if (listen(listener->socket, SOMAXCONN) == 0)
        return EXIT_DONE;
    return report_failure(EXIT_FAILED, listener->address, "cannot listen there: %s",
                          strerror(errno));
}

void listener_stop(const struct listener *listener)
{
    if (listener->socket >= 0)
        shutdown(listener->socket, SHUT_RDWR);
}

void listener_close(struct listener *listener)
{
    if (listener->socket >= 0)
        close(listener->socket);
    listener->socket = -1;
}

bool peer_is_gone(int socket)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, 0) > 0;
}

bool wait_beside_peer(pthread_cond_t *changed, pthread_mutex_t *lock, int socket)
{
    const long second = 1000000000L;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += second / 10;
    until.tv_sec += until.tv_nsec / second;
    until.tv_nsec %= second;
    pthread_cond_timedwait(changed, lock, &until);
    return !peer_is_gone(socket);
}

void peer_drain(int socket)
{
    shutdown(socket, SHUT_WR);
    char discarded[1 << 14];
    double deadline = clock_seconds() + DRAIN_SECONDS;
    for (double left; (left = deadline - clock_seconds()) > 0;)
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, (int)(left * 1000)) <= 0 ||
            recv(socket, discarded, sizeof discarded, MSG_DONTWAIT) <= 0)
            return;
}
