/* Records through a probe's GDB server. Everything that can be checked is checked before the board
 * is changed, and its debug settings are put back afterwards. */
#include "base/memory.h"
#include "capture/board/parts.h"
#include "capture/target/locate.h"
#include "image/contents.h"

#include <inttypes.h>
#include <stdio.h>

#define CPUID (CORTEX_M_PRIVATE_BUS + 0xed00)
#define DEMCR (CORTEX_M_PRIVATE_BUS + 0xedfc)

enum {
    DEMCR_TRACE = 1 << 24,
    DEMCR_CATCH_FAULTS = 0xff0,
    POLL_MILLISECONDS = 50,
    LEAST_BUFFER = 64,
    MOST_BUFFER = 64 << 20,
};

struct session {
    const struct board_options *options;
    struct board_capture *capture;
    struct image *firmware;
    struct chip chip;
    struct address_list triggers;
    struct remote remote;
    struct trace_parts parts;
};

static bool check_core(struct session *session, struct error *error)
{
    struct remote *remote = &session->remote;
    uint32_t id;
    /* Bits 19 to 16 are 0xc for a baseline core, and 0xf for the others. */
    bool is_cortex_m = remote_try_word(remote, CPUID, &id) && (id >> 18 & 3) == 3;
    if (!remote_is_sound(remote, error))
        return false;
    if (!is_cortex_m) {
        error_format(error, "the core behind %s is not a Cortex-M, or cannot be read",
                     remote->name);
        return error_hint(error, "for other cores, use the script " PKGDATADIR "/coresight.gdb");
    }
    /* J-Link halts after a plain reset, and knows no "halt". */
    if (session->options->resets && !remote_monitor(remote, "reset halt") &&
        !remote_monitor(remote, "reset") && !remote->has_failed)
        return error_set(error, "%s refuses to reset the board", remote->name);
    unsigned exception = remote_exception(remote);
    if (!cortex_m_is_fault(exception))
        return remote_is_sound(remote, error);
    error_format(error, "the core is already in %s, so there is nothing left to trace",
                 cortex_m_exception_name(exception).text);
    return error_hint(error, "pass --reset to start the firmware again");
}

static bool check_flash(struct session *session, struct error *error)
{
    struct stored_code_list code = image_stored_code(session->firmware);
    struct buffer held = {0};
    uint64_t wrong = UINT64_MAX;
    VECTOR_EACH (piece, &code.pieces) {
        held.size = 0;
        remote_try_read(&session->remote, (uint32_t)piece->address, piece->bytes.left, &held);
        size_t same = 0;
        while (same < held.size && held.bytes[same] == piece->bytes.at[same])
            same++;
        if (same < piece->bytes.left) {
            wrong = piece->address + same;
            break;
        }
    }
    vector_free(&code.pieces);
    buffer_free(&held);
    if (!remote_is_sound(&session->remote, error) || wrong == UINT64_MAX)
        return !session->remote.has_failed;
    error_format(error, "the board does not hold %s: its code differs at 0x%08" PRIx64,
                 session->options->firmware, wrong);
    return error_hint(error, "program the board with this build, or pass the build that it holds");
}

static bool parse_buffer(const struct image *firmware, const char *text, struct variable *buffer)
{
    char address[32], size[32], extra;
    if (image_find_variable(firmware, text, buffer))
        return true;
    return sscanf(text, " %31[^, ] , %31s %c", address, size, &extra) == 2 &&
           text_parse_number(address, &buffer->address) && text_parse_size(size, &buffer->size);
}

/* An MTB or an ETR overwrites RAM, so it only gets what the user or the firmware has set aside. */
static bool choose_buffer(struct session *session, struct error *error)
{
    struct trace_parts *parts = &session->parts;
    const char *given = session->options->buffer,
               *sink = parts->sink_kind == SINK_MTB ? "MTB" : "ETR";
    if (!given)
        parts_adopt_buffer(parts, &session->remote);
    if (parts->buffer_size)
        return true;
    struct variable buffer = {0};
    if (given ? !parse_buffer(session->firmware, given, &buffer)
              : !image_find_variable(session->firmware, "trace_buffer", &buffer) &&
                    !image_find_variable(session->firmware, "__mtb_buffer__", &buffer)) {
        if (given)
            error_format(error,
                         "--trace-buffer %s is neither a variable of the firmware nor ADDRESS,SIZE",
                         given);
        else
            error_format(error, "this chip's %s writes to RAM, and none is set aside for it", sink);
        return error_hint(
            error,
            "give the firmware an array named trace_buffer, or pass --trace-buffer ADDRESS,SIZE");
    }
    uint64_t alignment = parts->sink_kind == SINK_MTB ? buffer.size : LEAST_BUFFER;
    if (buffer.size < LEAST_BUFFER || buffer.size > MOST_BUFFER || alignment & (alignment - 1) ||
        (buffer.address | buffer.size) % alignment || buffer.address > UINT32_MAX - buffer.size) {
        error_format(error, "an %s cannot use a buffer of %" PRIu64 " bytes at 0x%08" PRIx64, sink,
                     buffer.size, buffer.address);
        return error_hint(
            error, "make its size a power of two from 64 bytes to 64M, and align it to its size");
    }
    parts->buffer = (uint32_t)buffer.address;
    parts->buffer_size = (uint32_t)buffer.size;
    return true;
}

static bool find_parts(struct session *session, struct error *error)
{
    struct remote *remote = &session->remote;
    struct trace_parts *parts = &session->parts;
    VECTOR_EACH (step, &session->chip.steps)
        remote_put(remote, step->address,
                   step->value | (step->keeps_other_bits ? remote_get(remote, step->address) : 0));
    parts_find(parts, remote, &session->chip);
    if (!remote_is_sound(remote, error))
        return false;
    if (parts->sink_kind == SINK_MTB || (parts->etm && parts->sink))
        return parts->sink_kind > SINK_ETR || choose_buffer(session, error);
    error_format(error, "the chip's ROM table lists %s",
                 parts->etm ? "an ETM, but no buffer for its trace" : "no ETM and no MTB");
    error_add_hint(
        error,
        "if its manual shows one, name the chip with --chip, or add it to the table of chips");
    return error_hint(error, "otherwise record its SWO pin, with --swo HOST:PORT");
}

static bool set_breakpoints(struct session *session, char how, struct error *error)
{
    VECTOR_EACH (address, &session->triggers.addresses) {
        if (strcmp(remote_ask(&session->remote, "%c1,%" PRIx64 ",2", how, *address), "OK") == 0 ||
            how == 'z')
            continue;
        error_format(error, "--trigger %s needs %zu hardware breakpoints, and the core refuses one",
                     session->options->trigger, session->triggers.addresses.count);
        return error_hint(error, "choose a function that is not inlined, or a line in it");
    }
    return true;
}

static void run_to_end(struct session *session)
{
    static const char *const sinks[] = {NULL, "the MTB", "the ETM into an ETR",
                                        "the ETM into an ETB", "the ETM into an ETF"};
    struct remote *remote = &session->remote;
    struct board_capture *capture = session->capture;
    struct board_wait wait = board_wait_begin(session->options, sinks[session->parts.sink_kind]);
    remote_resume(remote, "c");
    while (!capture->ending && !remote_has_stopped(remote, POLL_MILLISECONDS))
        capture->ending = board_wait_check(&wait);
    if (capture->ending)
        remote_halt(remote);
    uint32_t pc = remote_register(remote, REMOTE_PC);
    VECTOR_EACH (address, &session->triggers.addresses)
        capture->ending = *address == pc ? BOARD_TRIGGERED : capture->ending;
    if (cortex_m_is_fault(remote_exception(remote))) {
        capture->ending = BOARD_FAULTED;
        capture->fault = remote_fault_registers(remote);
    }
    capture->ending = capture->ending ? capture->ending : BOARD_HALTED;
}

/* Part of a trace is worth keeping: a fault may never come again. */
static bool save_trace(struct session *session, struct warnings *warnings, struct error *error)
{
    struct board_capture *capture = session->capture;
    struct remote *remote = &session->remote;
    struct buffer trace = {0};
    parts_save(&session->parts, remote, capture, &trace);
    bool is_kept = spool_append(&capture->spool, trace.bytes, trace.size, error) &&
                   spool_finish(&capture->spool, &capture->trace, error);
    buffer_free(&trace);
    if (!is_kept || (!capture->trace.left && !remote_is_sound(remote, error)))
        return false;
    capture->is_cut = remote->has_failed;
    if (capture->is_cut)
        warnings_add(warnings, remote->failure.hint, "the end of the trace is missing: %s",
                     remote->failure.message);
    if (capture->trace.left)
        return true;
    error_format(error, "the trace buffer is empty");
    return error_hint(error,
                      "the trace clock may be off, or a funnel closed: name the chip with --chip");
}

static bool trace(struct session *session, struct warnings *warnings, struct error *error)
{
    struct remote *remote = &session->remote;
    uint32_t settings = remote_get(remote, DEMCR);
    remote_put(remote, DEMCR, settings | DEMCR_TRACE);
    bool is_saved = find_parts(session, error) && set_breakpoints(session, 'Z', error);
    if (is_saved) {
        parts_start(&session->parts, remote);
        remote_put(remote, DEMCR, settings | DEMCR_TRACE | DEMCR_CATCH_FAULTS);
        is_saved = remote_is_sound(remote, error);
    }
    if (is_saved) {
        run_to_end(session);
        is_saved = remote_is_sound(remote, error) && save_trace(session, warnings, error);
    }
    /* A register that refused an access leaves the server fit to tidy up. */
    remote->has_failed = remote->is_lost;
    set_breakpoints(session, 'z', error);
    remote_put(remote, DEMCR, settings);
    return is_saved;
}

static bool attach(struct session *session, struct warnings *warnings, struct error *error)
{
    int socket = board_connect(session->options->server, error);
    if (socket < 0)
        return false;
    remote_open(&session->remote, socket, session->options->server);
    bool is_saved = check_core(session, error) && check_flash(session, error) &&
                    trace(session, warnings, error);
    /* The server halted the core to attach. One that stopped by itself is left for a debugger. */
    enum board_ending ending = session->capture->ending;
    if (ending == BOARD_RUNS || ending >= BOARD_TIMED_OUT)
        remote_resume(&session->remote, "c");
    remote_close(&session->remote);
    return is_saved;
}

bool board_record_probe(const struct board_options *options, struct board_capture *capture,
                        struct warnings *warnings, struct error *error)
{
    struct session session = {options, capture,
                              .firmware = board_open_firmware(options->firmware, error)};
    bool is_saved =
        session.firmware && (!options->chip || chip_find(&session.chip, options->chip, error)) &&
        (!options->trigger ||
         locate_in_image(session.firmware, options->trigger, &session.triggers, error)) &&
        attach(&session, warnings, error);
    vector_free(&session.parts.funnels);
    vector_free(&session.triggers.addresses);
    chip_free(&session.chip);
    image_close(session.firmware);
    return is_saved;
}
