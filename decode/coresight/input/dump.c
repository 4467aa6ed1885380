/* Opens a raw dump of a trace buffer or a trace port. */
#include "base/ini.h"
#include "base/memory.h"
#include "base/text.h"
#include "decode/coresight.h"
#include "decode/coresight/input/capture.h"
#include "decode/coresight/input/fit.h"
#include "decode/itm.h"
#include "image/hex_records.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define SNIFF_SIZE ((size_t)1 << 20)

struct described_units {
    VECTOR(struct trace_unit) list;
    bool has_control; /* --etm gave ETMCR or TRCCONFIGR */
};

bool coresight_is_dump(struct cursor bytes, const struct input_options *options)
{
    size_t size;
    const uint8_t *sync = unit_sync(&(struct trace_unit){.protocol = ETM_V3}, &size);
    return options->core || options->etm.count || options->write_pointer ||
           (bytes.left && memmem(bytes.at, LESSER(bytes.left, SNIFF_SIZE), sync, size)) ||
           coresight_is_text_dump(bytes);
}

static bool read_setting(char *setting, struct trace_unit *unit, struct error *error)
{
    char name[32], value[32], extra;
    if (sscanf(setting, " %31[^= ] = %31s %c", name, value, &extra) != 2)
        return error_set(error, "--etm: '%s' is not NAME=VALUE", setting);
    enum etm_register which = unit_register_named(name);
    uint64_t number;
    if (strcasecmp(name, "type") == 0 && unit_protocol_named(value)) {
        unit->protocol = unit_protocol_named(value);
    } else if (which == ETM_REGISTERS) {
        error_format(error, "--etm: %s=%s sets nothing that decoding uses", name, value);
        error_add_hint(error, "ETMv3 and PTM have ETMCR, ETMIDR, ETMCCER and ETMTRACEIDR");
        return error_hint(error, "ETMv4 and ETE have TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, "
                                 "TRCIDR8, TRCDEVARCH and TRCTRACEIDR");
    } else if (!text_parse_number(value, &number) || number > UINT32_MAX) {
        error_format(error, "--etm: %s is '%s', which is not a 32-bit number", name, value);
        return error_hint(error, "write it in decimal, or in hex after 0x");
    } else {
        unit_set(unit, which, (uint32_t)number);
    }
    return true;
}

static bool read_settings(const char *argument, struct trace_unit *unit, struct error *error)
{
    char *copy = xstrdup(argument), *rest;
    bool good = true;
    for (char *one = strtok_r(copy, ",", &rest); one && good; one = strtok_r(NULL, ",", &rest))
        good = read_setting(one, unit, error);
    free(copy);
    return good;
}

static bool read_unit_file(struct coresight *trace, const char *path, struct trace_unit *unit,
                           struct error *error)
{
    struct ini ini;
    bool good = ini_read(&ini, path, error) && unit_read_ini(unit, &ini, error);
    ini_free(&ini);
    vector_push(&trace->files, xstrdup(path));
    if (good && !unit->given) {
        error_format(error, "%s gives no register of a trace unit", path);
        return error_hint(error, "--etm takes a trace source's file, with lines like ETMCR=0xc40");
    }
    return good;
}

/* Fills in what --etm left out from the usual registers of --core. */
static bool complete_unit(struct trace_unit *unit, const char *core, const char *origin,
                          struct error *error)
{
    struct trace_unit usual = {0};
    if (core && !unit_of_core(&usual, core, error))
        return false;
    bool is_other_family = unit->protocol
                               ? unit_is_v4(unit) != unit_is_v4(&usual)
                               : unit->given && !(unit->given >> TRCCONFIGR) == unit_is_v4(&usual);
    if (core && is_other_family) {
        error_format(error, "%s does not describe the %s of --core %s", origin,
                     unit_protocol_name(&usual), core);
        return error_hint(error, "correct one of them, or leave out --core");
    }
    for (enum etm_register which = 0; which < ETM_REGISTERS; which++)
        if ((usual.given & ~unit->given) >> which & 1)
            unit_set(unit, which, usual.registers[which]);
    unit->protocol = unit->protocol ? unit->protocol : usual.protocol;
    unit->profile = usual.profile;
    return unit_complete(unit, origin, error);
}

/* Each file describes one unit; settings amend the unit before them. */
static bool describe_units(struct coresight *trace, const struct input_options *options,
                           struct described_units *units, struct error *error)
{
    struct trace_unit unit = {0};
    const char *file = NULL;
    for (size_t i = 0;; i++) {
        const char *argument = i < options->etm.count ? options->etm.items[i] : NULL;
        bool is_file = argument && (!strchr(argument, '=') || access(argument, F_OK) == 0);
        if (!argument || (is_file && file)) {
            units->has_control |= unit.given & (1U << ETMCR | 1U << TRCCONFIGR);
            if (!complete_unit(&unit, options->core, file ? file : "--etm", error))
                return false;
            vector_push(&units->list, unit);
            unit = (struct trace_unit){0};
        }
        if (!argument)
            return true;
        if (is_file ? !read_unit_file(trace, argument, &unit, error)
                    : !read_settings(argument, &unit, error))
            return false;
        file = is_file ? argument : file;
    }
}

static bool refuse_unsynchronised(const struct recording *recording, const struct trace_unit *unit,
                                  struct error *error)
{
    error_format(error, "%s decodes to no instructions: it holds no %s synchronisation",
                 recording->name, unit_protocol_name(unit));
    if (hex_records_is_likely(recording_bytes(recording)))
        error_add_hint(error, "if it is the firmware, pass it with --image");
    error_add_hint(error,
                   "the trace unit may not have been on, or its sink not enabled or flushed");
    error_add_hint(error, "--core or --etm may name the wrong protocol");
    error_add_hint(error, "the dump may be shorter than the period of synchronisation");
    return error_hint(error, "its words may be byte-swapped, or an SWO capture's baud rate wrong");
}

static void tell_findings(const struct recording *recording, const struct input_options *options,
                          const struct described_units *described, struct warnings *warnings)
{
    const struct coresight *trace = recording->coresight;
    VECTOR_EACH (unit, &trace->units) {
        enum etm_register control = unit_is_v4(unit) ? TRCCONFIGR : ETMCR;
        if (!described->has_control)
            warnings_add(warnings, "pass --etm with the real registers to be sure",
                         "the registers are guessed: for --core %s, %s with %s=0x%x fitted trace "
                         "ID 0x%x best",
                         options->core, unit_protocol_name(unit), unit_register_name(control),
                         unit->registers[control], unit->trace_id);
    }
    VECTOR_EACH (wanted, &described->list) {
        bool is_found = !wanted->trace_id || !trace->units.items->trace_id;
        VECTOR_EACH (unit, &trace->units)
            is_found |= unit->trace_id == wanted->trace_id;
        if (!is_found)
            warnings_add(warnings, NULL, "%s has no trace with ID 0x%x; using ID 0x%x",
                         recording->name, wanted->trace_id, trace->units.items->trace_id);
    }
    uint64_t stale = 0;
    VECTOR_EACH (range, &trace->stale)
        stale += range->end - range->start;
    if (stale)
        warnings_add(warnings, "its instructions and exceptions are counted, but not shown",
                     "%s has %s of stale trace after a debug halt: it is from an earlier pass, "
                     "and stands as a gap at the start",
                     recording->name, text_size(stale).text);
}

static bool read_dump(struct recording *recording, struct cursor bytes,
                      const struct input_options *options, const struct described_units *units,
                      struct warnings *warnings, struct error *error)
{
    struct coresight *trace = recording->coresight;
    if (!capture_read_text(trace, &bytes, recording->name, warnings, error) ||
        !capture_unwrap_at(recording, &bytes, options->write_pointer, error))
        return false;
    bool is_port = capture_has_port_syncs(bytes);
    struct fit_request request = {bytes, false, units->list.items, units->list.count,
                                  !units->has_control};
    if (is_port) {
        struct fit_request port = request;
        port.is_aligned = true;
        if (!capture_strip_port_syncs(trace, &port.bytes, error))
            return false;
        fit_dump(recording, &port);
    }
    /* Trace with no frames can hold any bytes. */
    size_t slips = trace->units.count ? 0 : fit_dump(recording, &request);
    if (!trace->units.count)
        return itm_open(recording, recording_bytes(recording), options, false, warnings, error) &&
               (recording->itm || refuse_unsynchronised(recording, units->list.items, error));
    if (slips)
        warnings_add(warnings, "if it is an SWO capture, check the baud rate, or lower it",
                     "%s lacks bytes in %s place%s: the frames go on at another alignment",
                     recording->name, text_count(slips).text, slips == 1 ? "" : "s");
    trace_finish(recording, options, warnings);
    /* A unit's trace starts at its first sync. But dropped bytes may have held an earlier one. */
    VECTOR_EACH (piece, &trace->pieces)
        piece->after_hole |= slips && trace->buffers.items[piece->buffer].after_hole &&
                             (piece == trace->pieces.items || piece[-1].unit != piece->unit);
    trace_find_stale(trace);
    tell_findings(recording, options, units, warnings);
    return true;
}

bool coresight_open_dump(struct recording *recording, struct cursor bytes,
                         const struct input_options *options, struct warnings *warnings,
                         struct error *error)
{
    if (!options->core && !options->etm.count) {
        error_format(error, "%s may be a raw CoreSight dump, which does not say what made it",
                     recording->name);
        return error_hint(error,
                          "pass --core NAME, such as cortex-m4, or the registers with --etm");
    }
    struct described_units units = {0};
    bool good = describe_units(trace_new(recording, CORESIGHT_DUMP), options, &units, error) &&
                read_dump(recording, bytes, options, &units, warnings, error);
    vector_free(&units.list);
    return good;
}
