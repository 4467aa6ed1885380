/* Records a microcontroller: through a debug probe, from its SWO pin, or under QEMU. Each gives a
 * raw dump, and what it takes to decode it. */
#ifndef CAPTURE_BOARD_BOARD_H
#define CAPTURE_BOARD_BOARD_H

#include "base/files/spool.h"
#include "base/warnings.h"
#include "image/cortex_m.h"

struct board_options {
    const char *server;   /* HOST:PORT */
    const char *firmware; /* a path; for SWO, it may be NULL */
    const char *trigger;
    uint64_t duration; /* 0 for no limit */

    /* With a probe. */
    const char *chip;
    const char *buffer; /* ADDRESS,SIZE, or a symbol */
    bool resets;

    /* Under QEMU. */
    const char *machine, *protocol, *qemu, *variants;

    void (*announce)(const char *what); /* as the wait for the end begins */
};

enum board_ending {
    BOARD_RUNS,
    BOARD_FAULTED,
    BOARD_TRIGGERED,
    BOARD_HALTED, /* by a breakpoint in the firmware, or another debugger */
    BOARD_TIMED_OUT,
    BOARD_INTERRUPTED,
    BOARD_EXITED, /* the firmware ended the emulator, or the server closed the stream */
};

/* Zeroed memory is empty. */
struct board_capture {
    struct spool spool;
    struct cursor trace;  /* the oldest byte first */
    const char *protocol; /* "mtb", "itm", or NULL for an ETM */
    struct buffer unit;   /* an ETM's registers, as --etm takes them */
    bool has_task_watch;  /* on comparator 0 */
    bool is_cut;          /* the end of the trace could not be read */
    struct fault_registers fault;
    enum board_ending ending;
    int exit_code; /* the firmware's */
};

/* These take over SIGINT, SIGTERM, SIGHUP and SIGPIPE. Free `capture` even after a failure. */

bool board_record_probe(const struct board_options *options, struct board_capture *capture,
                        struct warnings *warnings, struct error *error);
bool board_record_swo(const struct board_options *options, struct board_capture *capture,
                      struct warnings *warnings, struct error *error);
bool board_record_emulated(const struct board_options *options, struct board_capture *capture,
                           struct warnings *warnings, struct error *error);

void board_capture_free(struct board_capture *capture);

/* The wait for a reason to stop that does not come from the board. */
struct board_wait {
    uint64_t deadline;
};

/* From now on the signals only end the wait, so that none can lose the trace. */
struct board_wait board_wait_begin(const struct board_options *options, const char *what);
/* BOARD_RUNS, BOARD_TIMED_OUT or BOARD_INTERRUPTED. */
enum board_ending board_wait_check(const struct board_wait *wait);

/* Opens the ELF file of a 32-bit Arm program. */
struct image *board_open_firmware(const char *path, struct error *error);
/* Connects within a few seconds. Returns the socket, or -1. */
int board_connect(const char *server, struct error *error);

#endif
