/* What GDB's "monitor" command can ask. */
#include "base/memory.h"
#include "export/names.h"
#include "query/calls/call_finder.h"
#include "serve/gdb/session.h"

#include <inttypes.h>

static const char help[] =
    "monitor time              the present time, and the recording's length\n"
    "monitor goto TIME         go to a time, given as for --time: 1.5ms, or -40us from the end\n"
    "monitor slowest FUNCTION  go to the start of its slowest call\n"
    "monitor stack             the stack as backtrail has it, where GDB's stops short\n";

static void tell_time(struct gdb_session *session)
{
    const struct timeline *timeline = session->timeline;
    uint64_t offset = session->now.time - LESSER(timeline->start, session->now.time);
    struct buffer thread = {0};
    name_append_track(&thread, timeline, replay_track(&session->now));
    session_say(session, "%s of %s (%" PRIu64 " %s), on %s\n", amount_text(timeline, offset).text,
                amount_text(timeline, timeline->end - timeline->start).text, offset,
                clock_name(timeline->recording->clock), buffer_string(&thread));
    buffer_free(&thread);
}

/* GDB does not expect a monitor command to move the target, so the next resume only reports it. */
static void jump(struct gdb_session *session, const struct replay_point *point)
{
    session_move(session, point);
    session->has_jumped = true;
    tell_time(session);
    session_say(session, "Type 'continue' to see it.\n");
}

static void go_to_time(struct gdb_session *session, const char *text)
{
    const struct timeline *timeline = session->timeline;
    struct replay_point point;
    uint64_t time;
    if (!session->server->read_time(timeline, text, &time) || time > timeline->end ||
        time < timeline->start)
        session_say(session, "'%s' is no time in the recording, which lasts %s\n", text,
                    amount_text(timeline, timeline->end - timeline->start).text);
    else if (replay_find_time(&session->replay, 0, time, &point))
        jump(session, &point);
    else
        session_say(session, "the process has run nothing by then\n");
}

struct entry_search {
    struct timeline_sink sink;
    const struct call *call;
    uint64_t count;
};

static void find_entry(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    struct entry_search *search = (struct entry_search *)sink;
    for (size_t i = 0; i < count && search->count == UINT64_MAX; i++)
        if (events[i].kind == TIMELINE_ENTER && call_is(search->call, &events[i]))
            search->count = events[i].instructions;
}

static bool find_start_of(struct gdb_session *session, const struct call *call,
                          struct replay_point *point)
{
    struct view view = {call->time, call->time + 1, .only_track = call->track,
                        .shows_runtime = true, .is_uncut = true};
    struct entry_search search = {{find_entry}, call, UINT64_MAX};
    struct query query;
    struct error never; /* only drawing samples can fail */
    query_open(&query, session->server->store, &view, &never);
    query_play(&query, &search.sink);
    query_close(&query);
    return search.count != UINT64_MAX &&
           replay_find_count(&session->replay, call->track, call->time, search.count, point);
}

static void go_to_slowest(struct gdb_session *session, const char *function)
{
    uint64_t pid = (uint64_t)session->replay.pid;
    struct view view = {.shows_runtime = true};
    VECTOR_EACH (track, &session->timeline->tracks)
        if (track > session->timeline->tracks.items && track->pid != session->replay.pid)
            view.pids = (struct id_list){{&pid, 1, 1}};
    struct call_finder finder;
    struct error error;
    struct replay_point point;
    if (!call_finder_run(&finder, session->server->store, &view, function, 0, &error)) {
        session_say(session, "%s\n%s\n", error.message, error.hint);
    } else if (finder.has_call && find_start_of(session, &finder.call, &point)) {
        session_say(session, "The slowest of %s took %s.\n",
                    counted(finder.spread.count, "call").text,
                    amount_text(session->timeline, finder.call.duration).text);
        jump(session, &point);
    } else {
        session_say(session, "the recording has no call of %s whose duration is known\n", function);
    }
    call_finder_free(&finder);
}

static void tell_stack(struct gdb_session *session)
{
    const struct timeline *timeline = session->timeline;
    struct replay_point point = session_point_of(session, session->chosen);
    machine_state_set(&session->state, &point);
    const struct replay_frame *frames = session->state.stack.frames.items;
    for (size_t count = session->state.stack.frames.count, i = count; i--;) {
        const struct function *function = functions_get(timeline->functions, frames[i].function);
        uint64_t linked = timeline_link_address_in(timeline, session->replay.pid, point.code_time,
                                                   frames[i].function, frames[i].address);
        bool is_exact = i + 1 == count || frames[i + 1].is_exception;
        struct source_frame place[WATCH_MAX_INLINED];
        size_t depth =
            linked ? source_frames_at(function->image, linked - !is_exact, place, COUNT_OF(place))
                   : 0;
        struct buffer line = {0};
        name_append(&line, function->name, NAME_LIMIT);
        if (frames[i].address)
            buffer_printf(&line, "  0x%" PRIx64, frames[i].address);
        if (depth)
            name_append_position(&line, &place[depth - 1]);
        session_say(session, "#%-3zu%s\n", count - 1 - i, buffer_string(&line));
        buffer_free(&line);
    }
}

void session_monitor(struct gdb_session *session, const char *line)
{
    const char *argument = strchrnul(line, ' ');
    argument += strspn(argument, " ");
    if (strcmp(line, "time") == 0)
        tell_time(session);
    else if (strcmp(line, "stack") == 0)
        tell_stack(session);
    else if (text_starts_with(line, "goto ") || text_starts_with(line, "time "))
        go_to_time(session, argument);
    else if (text_starts_with(line, "slowest "))
        go_to_slowest(session, argument);
    else
        session_say(session, "%s", help);
    buffer_text(&session->reply, "OK");
}
