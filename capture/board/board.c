#include "capture/board/board.h"

#include "base/memory.h"
#include "capture/system/clock.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum {
    CONNECT_SECONDS = 5
};

void board_capture_free(struct board_capture *capture)
{
    spool_free(&capture->spool);
    buffer_free(&capture->unit);
}

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    return signals;
}

struct board_wait board_wait_begin(const struct board_options *options, const char *what)
{
    sigset_t signals = stop_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    options->announce(what);
    uint64_t now = clock_nanoseconds(CLOCK_MONOTONIC);
    return (struct board_wait){options->duration ? now + LESSER(options->duration, ~now)
                                                 : UINT64_MAX};
}

enum board_ending board_wait_check(const struct board_wait *wait)
{
    sigset_t signals = stop_signals();
    if (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        return BOARD_INTERRUPTED;
    return clock_nanoseconds(CLOCK_MONOTONIC) >= wait->deadline ? BOARD_TIMED_OUT : BOARD_RUNS;
}

struct image *board_open_firmware(const char *path, struct error *error)
{
    struct image *image = image_open(path, error);
    if (image && image_machine(image) == MACHINE_ARM)
        return image;
    if (image)
        error_format(error, "%s is for %s, and not for a Cortex-M", path,
                     machine_name(image_machine(image)));
    error_add_hint(error, "name the firmware's ELF file");
    image_close(image);
    return NULL;
}

/* The time limit on sending bounds the connecting too. */
static int connect_to(const struct addrinfo *address)
{
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    struct timeval limit = {.tv_sec = CONNECT_SECONDS};
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (descriptor < 0 || connect(descriptor, address->ai_addr, address->ai_addrlen) == 0)
        return descriptor;
    int failure = errno == EINPROGRESS ? ETIMEDOUT : errno;
    close(descriptor);
    errno = failure;
    return -1;
}

int board_connect(const char *server, struct error *error)
{
    const char *colon = strrchr(server, ':'), *port = colon ? colon + 1 : server;
    uint64_t number;
    if (!text_parse_number(port, &number) || !number || number > UINT16_MAX) {
        error_format(error, "'%s' is not HOST:PORT", server);
        error_add_hint(error,
                       "OpenOCD and pyOCD serve GDB at localhost:3333, J-Link at localhost:2331");
        return -1;
    }
    size_t brackets = *server == '[' && colon && colon[-1] == ']';
    char *host = colon && colon > server
                     ? xstrndup(server + brackets, (size_t)(colon - server) - 2 * brackets)
                     : xstrdup("localhost");
    struct addrinfo *addresses = NULL;
    int failure =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    free(host);
    int descriptor = -1;
    for (const struct addrinfo *each = addresses; each && descriptor < 0; each = each->ai_next)
        descriptor = connect_to(each);
    if (descriptor < 0) {
        error_format(error, "cannot connect to %s: %s", server,
                     failure ? gai_strerror(failure) : strerror(errno));
        error_add_hint(error, "start the probe's server first, and check its port");
    }
    if (addresses)
        freeaddrinfo(addresses);
    signal(SIGPIPE, SIG_IGN);
    return descriptor;
}
