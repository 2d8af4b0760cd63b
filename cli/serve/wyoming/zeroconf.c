#include "cli/serve/wyoming/zeroconf.h"

#include "cli/support/report.h"

#include <avahi-client/client.h>
#include <avahi-client/publish.h>
#include <avahi-common/alternative.h>
#include <avahi-common/domain.h>
#include <avahi-common/error.h>
#include <avahi-common/malloc.h>
#include <avahi-common/thread-watch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SERVICE_TYPE "_wyoming._tcp"

/* Once it is announced, only the poll's thread uses it. */
struct zeroconf {
    AvahiThreadedPoll *poll;
    AvahiClient *client;
    AvahiEntryGroup *group;
    AvahiProtocol protocol;
    uint16_t port; /* 0 until there is something to announce */
    char name[AVAHI_LABEL_MAX];
};

static void give_up(int problem)
{
    report_warning("Wyoming is not announced by Zeroconf: %s", avahi_strerror(problem));
}

static void take_another_name(struct zeroconf *zeroconf)
{
    char *name = avahi_alternative_service_name(zeroconf->name);
    if (name)
        snprintf(zeroconf->name, sizeof zeroconf->name, "%s", name);
    avahi_free(name);
}

static void publish(struct zeroconf *zeroconf, AvahiEntryGroup *group)
{
    int result = avahi_entry_group_reset(group);
    for (int tries = 0; tries < 100 && (tries == 0 || result == AVAHI_ERR_COLLISION); tries++) {
        if (tries > 0)
            take_another_name(zeroconf);
        result = avahi_entry_group_add_service(group, AVAHI_IF_UNSPEC, zeroconf->protocol, 0,
                                               zeroconf->name, SERVICE_TYPE, NULL, NULL,
                                               zeroconf->port, NULL);
    }
    if (result == AVAHI_OK)
        result = avahi_entry_group_commit(group);
    if (result != AVAHI_OK)
        give_up(result);
}

static void on_group(AvahiEntryGroup *group, AvahiEntryGroupState state, void *user)
{
    struct zeroconf *zeroconf = user;
    if (state == AVAHI_ENTRY_GROUP_ESTABLISHED)
        report_note("announced by Zeroconf as %s", zeroconf->name);
    if (state == AVAHI_ENTRY_GROUP_FAILURE)
        give_up(avahi_client_errno(avahi_entry_group_get_client(group)));
    if (state == AVAHI_ENTRY_GROUP_COLLISION) {
        take_another_name(zeroconf);
        publish(zeroconf, group);
    }
}

static int connect_to_daemon(struct zeroconf *zeroconf);

static void on_client(AvahiClient *client, AvahiClientState state, void *user)
{
    struct zeroconf *zeroconf = user;
    if (state == AVAHI_CLIENT_CONNECTING) {
        report_warning("Wyoming will not be announced by Zeroconf until avahi-daemon runs");
    } else if (state == AVAHI_CLIENT_S_RUNNING && zeroconf->port) {
        if (!zeroconf->group)
            zeroconf->group = avahi_entry_group_new(client, on_group, zeroconf);
        if (zeroconf->group)
            publish(zeroconf, zeroconf->group);
        else
            give_up(avahi_client_errno(client));
    } else if (state == AVAHI_CLIENT_FAILURE && client == zeroconf->client) {
        int problem = avahi_client_errno(client);
        avahi_client_free(client);
        zeroconf->client = NULL;
        zeroconf->group = NULL;
        if (problem == AVAHI_ERR_DISCONNECTED)
            problem = connect_to_daemon(zeroconf);
        if (problem != AVAHI_OK)
            give_up(problem);
    } else if (zeroconf->group) {
        avahi_entry_group_reset(zeroconf->group); /* the host is taking another name */
    }
}

static int connect_to_daemon(struct zeroconf *zeroconf)
{
    int problem;
    zeroconf->client = avahi_client_new(avahi_threaded_poll_get(zeroconf->poll),
                                        AVAHI_CLIENT_NO_FAIL, on_client, zeroconf, &problem);
    return zeroconf->client ? AVAHI_OK : problem;
}

int zeroconf_create(struct zeroconf **zeroconf)
{
    struct zeroconf *made = *zeroconf = calloc(1, sizeof *made);
    if (!made || !(made->poll = avahi_threaded_poll_new()))
        return report_no_memory();
    int problem = connect_to_daemon(made);
    if (problem == AVAHI_OK)
        return EXIT_DONE;
    report_failure(EXIT_FAILED, "--zeroconf", "cannot reach Avahi over the system's D-Bus: %s",
                   avahi_strerror(problem));
    report_hint("install avahi-daemon; a container also needs the host's /run/dbus");
    return EXIT_FAILED;
}

void zeroconf_announce(struct zeroconf *zeroconf, const struct listener *listener)
{
    /* Home Assistant tells servers apart by this name, so it is the same at every start. */
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    zeroconf->port = (uint16_t)strtoul(strrchr(listener->address, ':') + 1, NULL, 10);
    zeroconf->protocol = listener->address[0] == '[' ? AVAHI_PROTO_UNSPEC : AVAHI_PROTO_INET;
    snprintf(zeroconf->name, sizeof zeroconf->name, "clinfer-%.40s-%u", host, zeroconf->port);
    if (avahi_client_get_state(zeroconf->client) == AVAHI_CLIENT_S_RUNNING)
        on_client(zeroconf->client, AVAHI_CLIENT_S_RUNNING, zeroconf);
    if (avahi_threaded_poll_start(zeroconf->poll) != 0)
        give_up(AVAHI_ERR_FAILURE);
}

void zeroconf_free(struct zeroconf *zeroconf)
{
    if (zeroconf && zeroconf->port)
        avahi_threaded_poll_stop(zeroconf->poll);
    if (zeroconf && zeroconf->group)
        avahi_entry_group_free(zeroconf->group);
    if (zeroconf && zeroconf->client)
        avahi_client_free(zeroconf->client);
    if (zeroconf && zeroconf->poll)
        avahi_threaded_poll_free(zeroconf->poll);
    free(zeroconf);
}
