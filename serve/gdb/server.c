/* Answers GDB's packets. An empty reply says that one is not supported. */
#include "base/memory.h"
#include "export/names.h"
#include "query/calls/last_calls.h"
#include "serve/gdb/session.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_READ = 16384,
    MAX_THREADS = 2000, /* GDB asks for them all at every stop */
    MAX_BREAKPOINTS = 65536,
    SIGNAL_TRAP = 5,
};

void session_say(struct gdb_session *session, const char *format, ...)
{
    char text[2 * NAME_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct buffer harmless = {0}, packet = {0};
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        text_append_harmless(&harmless, line);
        buffer_text(&harmless, rest ? "\n" : "");
    }
    buffer_u8(&packet, 'O');
    gdb_append_hex(&packet, harmless.bytes, harmless.size);
    gdb_link_send(&session->link, packet.bytes, packet.size);
    buffer_free(&harmless);
    buffer_free(&packet);
}

struct replay_point session_point_of(struct gdb_session *session, uint32_t track)
{
    struct replay_point point = session->now;
    if (track != replay_track(&point))
        replay_find_track(&session->replay, track, &session->now, &point);
    return point;
}

void session_move(struct gdb_session *session, const struct replay_point *point)
{
    session->now = *point;
    session->shown = session->chosen = replay_track(point);
    session->gap_told = 0;
    session->is_state_fresh = false;
}

static bool is_alive(const struct gdb_session *session, uint64_t track)
{
    if (!track || track >= session->timeline->tracks.count)
        return false;
    return track == replay_track(&session->now) ||
           (stretch_index_first_time(session->replay.index, (uint32_t)track) <= session->now.time &&
            session->timeline->tracks.items[track].exited - 1 >= session->now.time);
}

static const struct machine_state *shown_state(struct gdb_session *session)
{
    if (!session->is_state_fresh || replay_track(&session->state.point) != session->shown) {
        struct replay_point point = session_point_of(session, session->shown);
        machine_state_set(&session->state, &point);
    }
    session->is_state_fresh = true;
    return &session->state;
}

static void append_threads(const struct gdb_session *session, struct buffer *out)
{
    struct buffer name = {0};
    buffer_text(out, "<threads>");
    for (uint32_t track = 1, count = 0; track < session->timeline->tracks.count; track++) {
        if (!is_alive(session, track) ||
            (count++ >= MAX_THREADS && track != replay_track(&session->now)))
            continue;
        name.size = 0;
        name_append_track(&name, session->timeline, track);
        buffer_printf(out, "<thread id='%x' name='", track);
        xml_append(out, buffer_string(&name));
        buffer_text(out, "'/>");
    }
    buffer_text(out, "</threads>");
    buffer_free(&name);
}

/* OBJECT:read:ANNEX:OFFSET,LENGTH */
static void transfer(struct gdb_session *session, const char *request)
{
    char *rest;
    const char *place = strrchr(request, ':');
    uint64_t offset = place ? strtoull(place + 1, &rest, 16) : 0;
    if (!place || *rest != ',')
        return;
    struct buffer *object = &session->object;
    if (!offset) {
        object->size = 0;
        if (text_starts_with(request, "features:"))
            buffer_printf(object, "<?xml version='1.0'?><target>%s</target>",
                          session->state.machine->description);
        else if (text_starts_with(request, "libraries-svr4:"))
            session_append_libraries(session, object);
        else if (text_starts_with(request, "exec-file:") && session->files.count)
            buffer_printf(object, "/%s",
                          session->files.items->name + (*session->files.items->name == '/'));
        else if (text_starts_with(request, "threads:"))
            append_threads(session, object);
    }
    /* GDB asks for the threads when it is about to show a stop, and never between its own steps. */
    session->is_midway &= !text_starts_with(request, "threads:");
    struct cursor bytes = cursor_from(cursor_of(object->bytes, object->size), offset);
    size_t size = LESSER(LESSER(strtoull(rest + 1, NULL, 16), bytes.left), MAX_READ);
    buffer_u8(&session->reply, size < bytes.left ? 'm' : 'l');
    gdb_append_binary(&session->reply, bytes.at, size);
}

static void answer_query(struct gdb_session *session, const char *packet)
{
    struct buffer *reply = &session->reply;
    if (text_starts_with(packet, "qSupported")) {
        buffer_text(reply, "PacketSize=20000;QStartNoAckMode+;ReverseStep+;ReverseContinue+;"
                           "swbreak+;vContSupported+;"
                           "qXfer:features:read+;qXfer:threads:read+;qXfer:exec-file:read+;qXfer:"
                           "libraries-svr4:read+");
    } else if (text_starts_with(packet, "qXfer:")) {
        transfer(session, packet + strlen("qXfer:"));
    } else if (text_starts_with(packet, "qRcmd,")) {
        struct buffer line = {0};
        gdb_read_hex(&line, packet + strlen("qRcmd,"));
        session_monitor(session, buffer_string(&line));
        buffer_free(&line);
    } else if (strcmp(packet, "qC") == 0) {
        buffer_printf(reply, "QC%x", replay_track(&session->now));
    } else if (text_starts_with(packet, "qAttached")) {
        buffer_u8(reply, '1');
    } else if (strcmp(packet, "qOffsets") == 0 && session->files.count) {
        uint64_t bias = session->files.items->bias;
        buffer_printf(reply, "Text=%" PRIx64 ";Data=%" PRIx64 ";Bss=%" PRIx64, bias, bias, bias);
    }
}

static uint32_t read_thread(const struct gdb_session *session, const char *text)
{
    uint64_t track = strtoull(text, NULL, 16);
    return track < session->timeline->tracks.count &&
                   stretch_index_first_time(session->replay.index, (uint32_t)track) != UINT64_MAX
               ? (uint32_t)track
               : 0;
}

/* The first action is for the thread that GDB has in hand. Any more are for the rest. */
static void resume_threads(struct gdb_session *session, const char *actions)
{
    const char *thread = actions + strcspn(actions, ":;");
    uint32_t track = *thread == ':' ? read_thread(session, thread + 1) : 0;
    session->resumed = strchr(actions, ';') ? 0 : track;
    session_resume(session, track ? track : session->chosen, 1, *actions == 's' || *actions == 'S');
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void change_breakpoint(struct gdb_session *session, const char *packet)
{
    if ((packet[1] != '0' && packet[1] != '1') || packet[2] != ',')
        return;
    uint64_t address = strtoull(packet + 3, NULL, 16);
    for (size_t i = session->breakpoints.count; i--;)
        if (session->breakpoints.items[i] == address)
            vector_remove(&session->breakpoints, i);
    bool has_room = session->breakpoints.count < MAX_BREAKPOINTS;
    if (*packet == 'Z' && has_room)
        vector_push(&session->breakpoints, address);
    vector_sort(&session->breakpoints, compare_addresses);
    buffer_text(&session->reply, has_room ? "OK" : "E01");
}

static void read_memory(struct gdb_session *session, const char *request)
{
    char *rest;
    uint64_t address = strtoull(request, &rest, 16);
    struct buffer bytes = {0};
    machine_state_read(shown_state(session), address,
                       LESSER(strtoull(rest + (*rest == ','), NULL, 16), MAX_READ), &bytes);
    gdb_append_hex(&session->reply, bytes.bytes, bytes.size);
    buffer_text(&session->reply, bytes.size ? "" : "E01");
    buffer_free(&bytes);
}

static void choose_thread(struct gdb_session *session, const char *packet)
{
    uint32_t track = packet[1] ? read_thread(session, packet + 2) : 0;
    if (packet[1] == 'c')
        session->resumed = track;
    else if (track)
        session->shown = track;
    buffer_text(&session->reply, "OK");
}

static void answer(struct gdb_session *session, const char *packet)
{
    struct buffer *reply = &session->reply;
    bool is_reverse = *packet == 'b' && (packet[1] == 's' || packet[1] == 'c');
    if (*packet == 'q') {
        answer_query(session, packet);
    } else if (*packet == '?') {
        session_append_stop(session, SIGNAL_TRAP, "");
    } else if (*packet == 'g') {
        session->has_jumped &= session->shown != replay_track(&session->now);
        machine_state_append_registers(shown_state(session), reply);
    } else if (*packet == 'p') {
        buffer_text(reply, "xx");
    } else if (*packet == 'm') {
        read_memory(session, packet + 1);
    } else if (*packet == 'H') {
        choose_thread(session, packet);
    } else if (*packet == 'T') {
        uint32_t track = read_thread(session, packet + 1);
        session->chosen = is_alive(session, track) ? track : session->chosen;
        buffer_text(reply, is_alive(session, track) ? "OK" : "E01");
    } else if (*packet == 'Z' || *packet == 'z') {
        change_breakpoint(session, packet);
    } else if (is_reverse || (*packet && strchr("cCsS", *packet))) {
        session_resume(session, session->resumed ? session->resumed : session->chosen,
                       is_reverse ? -1 : 1, (packet[is_reverse] | 0x20) == 's');
    } else if (strcmp(packet, "vCont?") == 0) {
        buffer_text(reply, "vCont;c;C;s;S");
    } else if (text_starts_with(packet, "vCont;")) {
        resume_threads(session, packet + strlen("vCont;"));
    } else if (text_starts_with(packet, "vFile:")) {
        session_serve_file(session, packet + strlen("vFile:"));
    } else if (*packet && strchr("GMPX", *packet)) {
        buffer_text(reply, "E01"); /* the past cannot be changed */
    } else if (*packet == 'D' || strcmp(packet, "QStartNoAckMode") == 0) {
        buffer_text(reply, "OK");
    }
}

void gdb_session_serve(struct gdb_session *session, int in, int out)
{
    session->link = (struct gdb_link){in, .out = out};
    struct buffer packet = {0};
    for (enum gdb_arrival arrival;
         (arrival = gdb_link_receive(&session->link, &packet, -1)) <= GDB_INTERRUPT;) {
        const char *text = buffer_string(&packet);
        if (arrival == GDB_INTERRUPT)
            continue;
        if (*text == 'k')
            break;
        session->reply.size = 0;
        answer(session, text);
        if (!gdb_link_send(&session->link, session->reply.bytes, session->reply.size) ||
            *text == 'D')
            break;
        session->link.is_silent |= strcmp(text, "QStartNoAckMode") == 0;
    }
    buffer_free(&packet);
}

static bool find_start(struct gdb_session *session, const struct last_calls *last)
{
    const struct view *view = session->server->view;
    struct replay *replay = &session->replay;
    if (last->is_fault && last->fault.kind == TIMELINE_ENTER &&
        replay_find_count(replay, last->track, last->time, last->fault.instructions, &session->now))
        return true;
    uint64_t time = last->is_fault ? last->time
                    : view->until  ? view->until
                                   : session->timeline->end;
    return replay_find_time(replay, last->track, time, &session->now) ||
           replay_find_time(replay, 0, time, &session->now);
}

struct gdb_session *gdb_session_new(const struct gdb_server *server, struct error *error)
{
    const struct timeline *timeline = server->store->timeline;
    struct last_calls last = {0};
    if (!last_calls_find(&last, 1, server->store, server->view, error))
        return NULL;
    struct gdb_session *session = xcalloc(1, sizeof *session);
    *session = (struct gdb_session){server, .timeline = timeline};
    replay_open(&session->replay, server->store, timeline->tracks.items[last.track].pid);
    bool has_start = last.track && find_start(session, &last);
    last_calls_free(&last);
    if (!has_start) {
        error_format(error, "%s has no instruction to replay", timeline->recording->name);
        error_add_hint(error, "'backtrail report' shows its gaps");
        gdb_session_free(session);
        return NULL;
    }
    session_move(session, &session->now);
    /* An instruction that faulted was never decoded, so the one before it says what kind they are.
     */
    struct replay_point before = session->now;
    if (before.position % 2 == 0)
        replay_step(&session->replay, &before, -1, &(uint32_t){0});
    session->now.isa = before.isa;
    session->state = (struct machine_state){gdb_machine_of(timeline->recording, before.isa),
                                            .replay = &session->replay};
    session_find_files(session);
    return session;
}

void gdb_session_free(struct gdb_session *session)
{
    machine_state_free(&session->state);
    replay_close(&session->replay);
    vector_free(&session->files);
    vector_free(&session->breakpoints);
    map_free(&session->lasting);
    buffer_free(&session->reply);
    buffer_free(&session->object);
    buffer_free(&session->link.received);
    free(session);
}
