#include "tests/support/pt_case.h"

#include "base/fatal.h"
#include "base/files/file.h"
#include "base/memory.h"
#include "config.h"
#include "decode/decoder.h"

#include <inttypes.h>
#include <unistd.h>

#ifdef HAVE_LIBIPT

#include <intel-pt.h>

static struct pt_packet bits_packet(const char *bits)
{
    struct pt_packet packet = {.type = strlen(bits) > 6 ? ppt_tnt_64 : ppt_tnt_8};
    for (; *bits; bits++, packet.payload.tnt.bit_size++)
        packet.payload.tnt.payload = packet.payload.tnt.payload << 1 | (*bits == 'T');
    return packet;
}

static struct pt_packet mode_packet(const char *name, const char *value)
{
    struct pt_packet packet = {.type = ppt_mode};
    struct pt_packet_mode *mode = &packet.payload.mode;
    if (strcmp(name, "mode") == 0) {
        mode->bits.exec = pt_set_exec_mode(*value == '6' ? ptem_64bit : ptem_32bit);
    } else {
        mode->leaf = pt_mol_tsx;
        mode->bits.tsx.intx = *value == 'b';
        mode->bits.tsx.abrt = *value == 'a';
    }
    return packet;
}

static struct pt_packet packet_of(const char *name, const char *value, uint64_t *last_address)
{
    static const struct {
        const char *name;
        enum pt_packet_type type;
    } types[] = {{"psb", ppt_psb},     {"psbend", ppt_psbend}, {"ovf", ppt_ovf}, {"pad", ppt_pad},
                 {"pge", ppt_tip_pge}, {"pgd", ppt_tip_pgd},   {"tip", ppt_tip}, {"fup", ppt_fup},
                 {"tsc", ppt_tsc},     {"tma", ppt_tma},       {"mtc", ppt_mtc}, {"cyc", ppt_cyc},
                 {"cbr", ppt_cbr}};
    struct pt_packet packet = {.type = ppt_invalid};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(name, types[i].name) == 0)
            packet.type = types[i].type;
    uint64_t number = strtoull(value, NULL, 16);
    if (packet.type == ppt_invalid)
        return strcmp(name, "tnt") == 0 ? bits_packet(value) : mode_packet(name, value);
    if (packet.type == ppt_psb || packet.type == ppt_ovf)
        *last_address = 0;
    if (packet.type == ppt_tma) {
        packet.payload.tma = (struct pt_packet_tma){(uint16_t)number, (uint16_t)(number >> 16)};
    } else if (strstr("pge pgd tip fup", name) && *value) {
        /* Every legal form gets its turn. */
        static const enum pt_ip_compression forms[] = {
            pt_ipc_sext_48, pt_ipc_full, pt_ipc_update_16, pt_ipc_update_32, pt_ipc_update_48};
        size_t form = *last_address ? number % 5 : 0;
        if (form >= 2 && (number ^ *last_address) >> 16 * (form - 1))
            form = 0;
        packet.payload.ip = (struct pt_packet_ip){forms[form], number};
        *last_address = number;
    } else {
        packet.payload.tsc.tsc = number; /* the other payloads overlay its low bytes */
    }
    return packet;
}

void pt_case_encode(struct pt_case *test, const char *script)
{
    char *words = xstrdup(script);
    uint64_t last_address = 0;
    for (char *rest = words; rest && *rest;) {
        char *value = strsep(&rest, " "), *name = strsep(&value, ":");
        if (strcmp(name, "raw") == 0) {
            for (; value[0] && value[1]; value += 2)
                buffer_u8(&test->trace,
                          (uint8_t)strtoul((char[]){value[0], value[1], 0}, NULL, 16));
            continue;
        }
        struct pt_packet packet = packet_of(name, value ? value : "", &last_address);
        struct pt_config config;
        pt_config_init(&config);
        config.begin = buffer_room(&test->trace, 32);
        config.end = config.begin + 32;
        struct pt_encoder *encoder = pt_alloc_encoder(&config);
        int size = pt_enc_next(encoder, &packet);
        if (size < 0)
            BUG("cannot encode %s", name);
        test->trace.size += (size_t)size;
        pt_free_encoder(encoder);
    }
    free(words);
}

#endif

struct printer {
    struct flow_buffer buffer;
    struct buffer text;
    bool is_timed, calls_only;
    struct flow_event events[7];
};

static const char *name_of(const struct flow_event *event)
{
    static const char *const kinds[] = {"call", "return", "jump", "branch", "exception", "iret",
                                        "on",   "off",    "",     "",       "",          "end"};
    static const char *const gaps[] = {"overflow", "lost", "no_code", "mismatch"};
    static const char *const transactions[] = {"begin", "commit", "abort"};
    return event->kind == FLOW_GAP           ? gaps[event->detail]
           : event->kind == FLOW_TRANSACTION ? transactions[event->detail]
                                             : kinds[event->kind];
}

static void print_events(struct flow_buffer *buffer)
{
    struct printer *printer = (struct printer *)buffer;
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++) {
        if (event->kind == FLOW_THREAD || (printer->calls_only && event->kind > FLOW_RETURN))
            continue;
        buffer_printf(&printer->text, "%s%s", printer->text.size ? ", " : "", name_of(event));
        if (event->kind <= FLOW_ON)
            buffer_printf(&printer->text, " %" PRIx64,
                          event->kind == FLOW_EXCEPTION ? event->from : event->to);
        if (event->instructions)
            buffer_printf(&printer->text, " @%" PRIu64, event->instructions);
        if (printer->is_timed && !printer->calls_only)
            buffer_printf(&printer->text, " t%" PRIu64, event->time);
    }
    buffer->next = buffer->start;
}

/* Returns a path that lasts until the descriptor is closed. */
static char *save(const void *bytes, size_t size, const char *suffix, int *descriptor)
{
    struct error error;
    *descriptor = file_open_scratch(&error);
    if (*descriptor < 0 || !file_write_all(*descriptor, bytes, size))
        BUG("cannot write a scratch file");
    return xasprintf("/proc/self/fd/%d%s", *descriptor, suffix);
}

void watch_nothing(void *context, const struct image *image, struct watch_list *list)
{
    (void)context;
    (void)image;
    (void)list;
}

static void decode_all(const struct decoder_options *options, struct printer *printer)
{
    struct span_list list = {0};
    struct warnings warnings = {0};
    struct error error;
    if (pt_protocol.plan(options, &list, &warnings, &error)) {
        void *decoder = pt_protocol.decoder_new(options);
        VECTOR_EACH (span, &list.spans)
            pt_protocol.decode(decoder, span, &printer->buffer);
        pt_protocol.decoder_free(decoder);
    }
    print_events(&printer->buffer);
    vector_free(&list.spans);
    warnings_free(&warnings);
}

void pt_case_open(const struct pt_case *test, struct pt_case_input *input)
{
    *input = (struct pt_case_input){0};
    int trace_file, code_file;
    char *trace_path = save(test->trace.bytes, test->trace.size, "", &trace_file);
    char *code_path = save(test->code, test->code_size, "@0x1000", &code_file);
    struct input_options options = {.path = trace_path};
    vector_push(&options.images, code_path);
    struct error error;
    struct recording *recording = recording_open(&options, &input->warnings, &error);
    if (recording && recording->source == SOURCE_PT) {
        recording->pt = test->settings;
        recording->clock = test->is_timed ? TRACE_CLOCK_TICKS : TRACE_CLOCK_INSTRUCTIONS;
        input->recording = recording;
    } else {
        recording_close(recording);
    }
    vector_free(&options.images);
    free(trace_path);
    free(code_path);
    close(trace_file);
    close(code_file);
}

void pt_case_close(struct pt_case_input *input)
{
    recording_close(input->recording);
    warnings_free(&input->warnings);
}

static char *print_flow(const struct recording *recording, bool reference, struct printer printer)
{
    printer.buffer = (struct flow_buffer){printer.events, printer.events,
                                          printer.events + COUNT_OF(printer.events), print_events};
    if (recording) {
        struct decoder_options options = {recording, functions_new(),
                                          watches_new(watch_nothing, NULL), reference};
        decode_all(&options, &printer);
        watches_free(options.watches);
        functions_free(options.functions);
    }
    return buffer_string(&printer.text);
}

char *pt_flow_text(const struct recording *recording, bool reference)
{
    return print_flow(recording, reference, (struct printer){0});
}

char *pt_case_decode(const struct pt_case *test, bool reference, bool calls_only)
{
    struct pt_case_input input;
    pt_case_open(test, &input);
    char *text = print_flow(input.recording, reference,
                            (struct printer){.is_timed = test->is_timed, .calls_only = calls_only});
    pt_case_close(&input);
    return text;
}
