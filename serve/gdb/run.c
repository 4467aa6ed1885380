/* Steps and runs. GDB steps through a line an instruction at a time, and would lose its way in an
 * interrupt. So a step enters one only if it is the first that a command takes, as that of stepi
 * is. A gap stops a move once, and the next move in that direction crosses it. */
#include "base/memory.h"
#include "serve/gdb/session.h"

enum {
    SIGNAL_INTERRUPT = 2,
    SIGNAL_TRAP = 5,
    SIGNAL_SEGV = 11,
    STEPS_BETWEEN_POLLS = 4096,
};

void session_append_stop(struct gdb_session *session, unsigned signal, const char *reason)
{
    buffer_printf(&session->reply, "T%02xthread:%x;%s", signal, replay_track(&session->now),
                  reason);
}

static bool is_breakpoint(const struct gdb_session *session, uint64_t address)
{
    VECTOR_EACH (breakpoint, &session->breakpoints)
        if (*breakpoint == address)
            return true;
    return false;
}

static bool is_cancelled(void *session)
{
    return gdb_link_is_interrupted(&((struct gdb_session *)session)->link);
}

static size_t exceptions_at(struct gdb_session *session, const struct replay_point *point)
{
    machine_state_set(&session->state, point);
    return session->state.stack.exceptions;
}

static enum replay_stop step(struct gdb_session *session, struct replay_search *search,
                             struct replay_point *point, bool crosses_gap, bool passes_interrupts)
{
    size_t depth = passes_interrupts ? exceptions_at(session, point) : 0;
    for (unsigned steps = 1;; steps++, crosses_gap = false) {
        struct replay_point next = *point;
        if (!replay_step(&session->replay, &next, search->direction, &search->gap))
            return REPLAY_AT_END;
        if (search->gap && !crosses_gap)
            return REPLAY_AT_GAP;
        *point = next;
        if (point->is_fault && search->direction > 0)
            return REPLAY_AT_FAULT;
        if (!passes_interrupts || is_breakpoint(session, point->address) ||
            exceptions_at(session, point) <= depth)
            return REPLAY_AT_BREAKPOINT;
        if (steps % STEPS_BETWEEN_POLLS == 0 && is_cancelled(session))
            return REPLAY_CANCELLED;
    }
}

/* GDB's "finish" begins by putting a new breakpoint at a return address. */
static void notice_finish(struct gdb_session *session, uint32_t track)
{
    struct replay_point point = session_point_of(session, track);
    machine_state_set(&session->state, &point);
    const struct replay_stack *stack = &session->state.stack;
    session->finish = 0;
    for (size_t i = 0; i + 1 < stack->frames.count; i++) {
        if (stack->frames.items[i + 1].is_exception ||
            !is_breakpoint(session, stack->frames.items[i].address) ||
            map_get(&session->lasting, stack->frames.items[i].address, 0))
            continue;
        session->finish = stack->frames.items[i].address;
        session->finish_depth = i + 1;
        session->finish_track = track;
    }
    map_free(&session->lasting);
    VECTOR_EACH (breakpoint, &session->breakpoints)
        map_set(&session->lasting, *breakpoint, 0, *breakpoint != session->finish);
}

/* When that breakpoint is hit, GDB takes the unavailable register for 0, and prints it as the value
 * returned. So the stop is given as a plain one. */
static bool ends_finish(struct gdb_session *session)
{
    if (session->now.address != session->finish ||
        replay_track(&session->now) != session->finish_track)
        return false;
    machine_state_set(&session->state, &session->now);
    return session->state.stack.frames.count == session->finish_depth;
}

static void explain_stop(struct gdb_session *session, const struct replay_search *search,
                         enum replay_stop stop, bool is_step)
{
    const char *edge = search->direction > 0 ? "replaylog:end;" : "replaylog:begin;";
    const char *fault = session->timeline->recording->fault;
    if (search->other_gaps)
        session_say(session,
                    "backtrail: other threads have gaps on the way, which may hide a breakpoint\n");
    if (search->gap && stop != REPLAY_AT_BREAKPOINT)
        session_say(session, "backtrail: %s a gap: %s%s\n",
                    stop == REPLAY_AT_GAP ? "stopped at" : "the thread's trace ends in",
                    functions_get(session->timeline->functions, search->gap)->name,
                    stop == REPLAY_AT_GAP ? ". Go on to cross it." : "");
    if (stop == REPLAY_AT_FAULT)
        session_say(session, "backtrail: this instruction did not complete%s%s\n",
                    fault ? ": " : "", fault ? fault : "");
    if (stop == REPLAY_AT_BREAKPOINT && search->direction > 0 && ends_finish(session))
        session_append_stop(session, 0, "");
    else if (stop == REPLAY_AT_BREAKPOINT)
        session_append_stop(session, SIGNAL_TRAP, is_step ? "" : "swbreak:;");
    else if (stop == REPLAY_AT_FAULT || stop == REPLAY_CANCELLED)
        session_append_stop(session, stop == REPLAY_AT_FAULT ? SIGNAL_SEGV : SIGNAL_INTERRUPT, "");
    else
        session_append_stop(session, SIGNAL_TRAP, edge);
}

void session_resume(struct gdb_session *session, uint32_t track, int direction, bool is_step)
{
    if (session->has_jumped) {
        session->has_jumped = false;
        session_append_stop(session, 0, "");
        return;
    }
    if (!session->is_midway)
        notice_finish(session, track);
    struct replay_search search = {session->breakpoints.items,
                                   session->breakpoints.count,
                                   direction,
                                   session->resumed,
                                   is_cancelled,
                                   .context = session};
    bool crosses_gap = session->gap_told == direction && track == replay_track(&session->now);
    struct replay_point point =
        is_step || search.is_alone ? session_point_of(session, track) : session->now;
    enum replay_stop stop = REPLAY_AT_BREAKPOINT;
    if (is_step || crosses_gap)
        stop = step(session, &search, &point, crosses_gap, is_step && session->is_midway);
    if (!is_step && stop == REPLAY_AT_BREAKPOINT &&
        !(crosses_gap && is_breakpoint(session, point.address))) {
        search.gap = 0;
        stop = replay_run(&session->replay, &search, &point);
    }
    session_move(session, &point);
    session->gap_told = stop == REPLAY_AT_GAP ? direction : 0;
    session->is_midway = true;
    explain_stop(session, &search, stop, is_step);
}
