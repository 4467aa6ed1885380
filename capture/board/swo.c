/* Saves the bytes of an SWO pin, as a probe's server streams them. */
#include "capture/board/board.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    POLL_MILLISECONDS = 50
};

bool board_record_swo(const struct board_options *options, struct board_capture *capture,
                      struct warnings *warnings, struct error *error)
{
    int descriptor = board_connect(options->server, error);
    if (descriptor < 0)
        return false;
    struct board_wait wait = board_wait_begin(options, "SWO");
    bool is_kept = true;
    while (is_kept && !(capture->ending = board_wait_check(&wait))) {
        uint8_t bytes[65536];
        if (poll(&(struct pollfd){descriptor, .events = POLLIN}, 1, POLL_MILLISECONDS) <= 0)
            continue;
        ssize_t size = read(descriptor, bytes, sizeof bytes);
        if (size < 0)
            warnings_add(warnings, NULL, "the stream from %s broke: %s", options->server,
                         strerror(errno));
        if (size <= 0) {
            capture->ending = BOARD_EXITED;
            break;
        }
        is_kept = spool_append(&capture->spool, bytes, (size_t)size, error);
    }
    close(descriptor);
    capture->protocol = "itm";
    if (!is_kept || !spool_finish(&capture->spool, &capture->trace, error))
        return false;
    if (capture->trace.left)
        return true;
    error_format(error, "%s sent no SWO data", options->server);
    return error_hint(
        error,
        "check that this is the server's trace port, and that the TPIU and the ITM are enabled");
}
