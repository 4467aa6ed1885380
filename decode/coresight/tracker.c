#include "decode/coresight/tracker.h"

#include "base/memory.h"
#include "decode/coresight/exceptions.h"

void tracker_init(struct tracker *tracker, const struct decoder_options *options)
{
    *tracker = (struct tracker){.recording = options->recording, .functions = options->functions};
    walker_init(&tracker->walker, options);
    interpolator_init(&tracker->interpolator, options->recording);
    attribution_init(&tracker->attribution, &tracker->walker, options->functions);
}

void tracker_release(struct tracker *tracker)
{
    walker_release(&tracker->walker);
    interpolator_release(&tracker->interpolator);
    attribution_forget(&tracker->attribution);
    occupants_free(&tracker->occupants);
}

static bool has_threads(const struct tracker *tracker)
{
    return tracker->recording->coresight->input == CORESIGHT_PERF;
}

static void choose_code(struct tracker *tracker)
{
    tracker->space = recording_space(tracker->recording, tracker->pid, tracker->code_time);
    tracker->code_until =
        blocks_use_process(tracker->walker.blocks, tracker->pid, tracker->code_time);
}

void tracker_begin(struct tracker *tracker, const struct piece *piece, uint64_t time,
                   struct flow_buffer *out, uint64_t skip)
{
    const struct coresight *trace = tracker->recording->coresight;
    const struct trace_buffer *buffer = &trace->buffers.items[piece->buffer];
    *tracker = (struct tracker){
        .walker = tracker->walker,
        .interpolator = tracker->interpolator,
        .attribution = tracker->attribution,
        .occupants = tracker->occupants,
        .recording = tracker->recording,
        .functions = tracker->functions,
        .piece = piece,
        .unit = &trace->units.items[piece->unit],
        .isa = tracker->recording->machine == MACHINE_ARM ? ISA_THUMB : ISA_A64,
        .pid = buffer->pid,
        .tid = buffer->tid,
        .code_time = recording_code_time(tracker->recording, piece->buffer + 1, time),
    };
    tracker->attribution.cpu = tracker->unit->core;
    tracker->attribution.is_dated = false;
    tracker->occupants.piece = NULL;
    walker_begin(&tracker->walker, &tracker->interpolator.held, 0);
    tracker->walker.fragment = piece->buffer + 1;
    interpolator_begin(&tracker->interpolator, out, time,
                       piece->next_time > time ? piece->next_time : UINT64_MAX, skip);
    choose_code(tracker);
}

void tracker_report_hole(struct tracker *tracker, const struct trace_hole *hole,
                         struct flow_buffer *out)
{
    const struct recording *recording = tracker->recording;
    struct walker *walker = &tracker->walker;
    struct time_slices slices =
        slices_between(schedule_of_cpu(recording->schedule, hole->cpu), hole->from, hole->until);
    tracker->attribution.cpu = hole->cpu;
    tracker->attribution.is_dated = recording->coresight->conversion.mult;
    walker_begin(walker, out, hole->start_time);
    if (!attribution_report(&tracker->attribution, slices, GAP_LOST, walker->lost_gap))
        walker_switch(walker, -1, 0, hole->cpu);
    walker_emit(walker, (struct flow_event){.kind = FLOW_END});
}

static void set_thread(struct tracker *tracker, int32_t tid)
{
    if (tid == tracker->tid)
        return;
    tracker->tid = tid;
    tracker->pid = recording_thread_pid(tracker->recording, tid);
    choose_code(tracker);
}

/* Where the trace does not name the thread, the kernel's records must. With none for the CPU, the
 * thread that collected the buffer is taken, which is right for a thread's own ring. */
static void choose_by_time(struct tracker *tracker)
{
    const struct recording *recording = tracker->recording;
    if (tracker->has_id || tracker->is_chosen ||
        !schedule_of_cpu(recording->schedule, tracker->unit->core).first)
        return;
    tracker->is_chosen = true;
    tracker->slices =
        occupants_after(&tracker->occupants, recording, tracker->piece, tracker->stamp);
    const struct time_slice *sole = attribution_choose(&tracker->attribution, tracker->slices);
    tracker->is_in_doubt = !sole;
    if (sole)
        set_thread(tracker, sole->tid);
}

/* With no timestamps, the units of one buffer are decoded one after another. */
static bool is_out_of_order(struct tracker *tracker)
{
    if (!tracker->piece->shares_buffer ||
        tracker->recording->coresight->time_source == TIME_FROM_STAMPS)
        return false;
    attribution_choose(&tracker->attribution,
                       occupants_of_piece(tracker->recording, tracker->piece));
    VECTOR_EACH (slice, &tracker->attribution.threads)
        if ((*slice)->tid == tracker->tid)
            return (*slice)->migrates;
    return false;
}

static void begin_run(struct tracker *tracker)
{
    int32_t core = tracker->unit->core;
    walker_switch(&tracker->walker, tracker->pid,
                  has_threads(tracker) ? (uint32_t)tracker->tid : FLOW_CORE_THREAD + (uint32_t)core,
                  core);
}

/* The thread is only known once the trace has given its context, so this waits for an event. */
static void announce(struct tracker *tracker)
{
    struct attribution *attribution = &tracker->attribution;
    if (tracker->is_announced)
        return;
    tracker->is_announced = true;
    choose_by_time(tracker);
    if (!tracker->is_in_doubt) {
        begin_run(tracker);
        if ((!tracker->has_begun && tracker->piece->after_hole) ||
            trace_may_hide_run(tracker->recording, tracker->piece, tracker->tid,
                               tracker->interpolator.time))
            walker_lose(&tracker->walker, GAP_LOST);
        else if (is_out_of_order(tracker))
            attribution_gap(attribution, GAP_LOST, attribution->disorder_gap);
    } else if (!attribution_report(attribution, tracker->slices, GAP_LOST,
                                   attribution->doubt_gap)) {
        begin_run(tracker);
        attribution_gap(attribution, GAP_LOST, attribution->doubt_gap);
    }
    tracker->has_begun = true;
}

/* What follows gets a new run. Even the same thread may have run elsewhere meanwhile. */
static void end_run(struct tracker *tracker)
{
    if (!has_threads(tracker))
        return;
    tracker->walker.block = NULL;
    tracker->is_announced = tracker->is_chosen = tracker->is_in_doubt = false;
}

void tracker_note(struct tracker *tracker, struct flow_event event)
{
    announce(tracker);
    if (!tracker->is_in_doubt)
        walker_emit(&tracker->walker, event);
}

struct cursor tracker_code(const struct tracker *tracker, uint64_t address)
{
    const struct mapping *mapping = address_space_find(tracker->space, address, tracker->code_time);
    struct mapped_code code = mapping ? mapping_code(mapping) : (struct mapped_code){0};
    if (!code.image)
        return (struct cursor){0};
    struct cursor bytes = image_bytes_at(code.image, address - code.bias);
    return cursor_take(&bytes, LESSER(bytes.left, code.end - address));
}

/* Takes the indirect branch that is waiting. `next` is NULL if the trace hides its target. */
static void take_branch(struct tracker *tracker, struct block *next)
{
    struct walker *walker = &tracker->walker;
    if (tracker->leaves_exception) {
        struct flow_event event = walker_describe(walker->blocks, walker->block, next, true);
        event.kind = FLOW_EXCEPTION_RETURN;
        walker->instructions += walker->block->count;
        walker->block = next;
        walker_emit(walker, event);
    } else {
        walker_step(walker, next, true);
    }
    tracker->wants_target = tracker->leaves_exception = false;
    tracker->done = 0;
}

void tracker_land(struct tracker *tracker, uint64_t address, enum isa isa)
{
    if (!tracker->wants_target)
        return;
    if (tracker_is_return_code(tracker, address))
        tracker->leaves_exception = true;
    else
        take_branch(tracker, blocks_at(tracker->walker.blocks, address, isa));
}

/* Accounts for all that has run, so that the walker is at the start of a block, or nowhere. */
static void settle(struct tracker *tracker)
{
    struct walker *walker = &tracker->walker;
    announce(tracker);
    if (tracker->wants_target) {
        take_branch(tracker, NULL);
    } else if (tracker->done) {
        walker->instructions += tracker->done;
        walker->block = blocks_at(walker->blocks, tracker->address, walker->block->isa);
        tracker->done = 0;
    }
}

void tracker_arrive(struct tracker *tracker, uint64_t address, enum isa isa)
{
    struct walker *walker = &tracker->walker;
    tracker_land(tracker, address, isa);
    tracker->isa = isa;
    tracker->is_on = true;
    if (tracker->done && tracker->address == address && !tracker->wants_target)
        return;
    settle(tracker);
    if (tracker->is_in_doubt)
        return;
    if (walker->block && walker->block->address != address) {
        /* Firmware often copies its vectors into place, so the image has other code there. */
        if (tracker->past_vector && walker->instructions == tracker->past_vector)
            walker->block = NULL;
        else
            walker_fail(walker);
    }
    if (tracker->is_entering)
        tracker->past_vector = walker->instructions + 1;
    tracker->is_entering = false;
    if (!walker->block)
        walker_arrive(walker, address, isa);
    else if (walker->block->isa != isa)
        walker->block = blocks_at(walker->blocks, address, isa);
}

static void finish_block(struct tracker *tracker, bool taken)
{
    struct walker *walker = &tracker->walker;
    struct block *block = walker->block;
    bool is_branch = block->branch != BRANCH_NONE && block->branch != BRANCH_WAYPOINT;
    taken &= is_branch;
    tracker->wants_target = taken && block->flags & BLOCK_INDIRECT;
    tracker->done = tracker->wants_target ? block->count : 0;
    if (tracker->wants_target)
        return;
    if (taken || !is_branch || blocks_can_fall_through(walker->blocks, block)) {
        walker_step(walker, blocks_next(walker->blocks, block, taken), taken);
    } else {
        walker->instructions += block->count;
        walker_fail(walker);
    }
}

void tracker_run(struct tracker *tracker, uint64_t count, uint64_t end, bool taken)
{
    struct walker *walker = &tracker->walker;
    if (tracker->is_in_doubt)
        return;
    while (count && walker->block) {
        uint32_t left = walker->block->count - tracker->done;
        if (!left) {
            walker_fail(walker);
        } else if (count < left) {
            tracker->done += (uint32_t)count;
            tracker->address = end;
            return;
        } else {
            count -= left;
            finish_block(tracker, taken && !count);
        }
    }
    walker->instructions += count;
}

void tracker_stray(struct tracker *tracker, uint64_t address)
{
    tracker_arrive(tracker, address, tracker->isa);
    settle(tracker);
    if (tracker->walker.block)
        walker_fail(&tracker->walker);
}

void tracker_exception(struct tracker *tracker, unsigned number, uint64_t resume)
{
    struct walker *walker = &tracker->walker;
    const struct trace_unit *unit = tracker->unit;
    tracker->leaves_exception = tracker->wants_target && unit->profile == PROFILE_M;
    const struct block *block = walker->block;
    settle(tracker);
    if (tracker->is_in_doubt)
        return;
    bool is_call = exception_is_call(unit, number), is_syscall = is_call && has_threads(tracker);
    struct flow_event event = {
        .kind = FLOW_EXCEPTION,
        .flags = is_syscall ? FLOW_SYSCALL : 0,
        .detail = exception_is_fault(unit, number) ? EXCEPTION_FAULT : EXCEPTION_PLAIN,
        .size = is_syscall ? (tracker->isa == ISA_THUMB ? 2 : 4) : 0,
        .from = walker->block ? walker->block->address : resume,
        .from_function = walker->block ? walker->block->function : 0,
        .to_function =
            is_syscall ? blocks_name_syscall(walker->blocks, block, resume)
                       : functions_of_name(tracker->functions, exception_name(unit, number).text),
    };
    walker_emit(walker, event);
    walker->block = NULL;
    tracker->is_entering = unit->profile != PROFILE_M;
}

void tracker_restart(struct tracker *tracker)
{
    struct walker *walker = &tracker->walker;
    if (tracker->is_on) {
        settle(tracker);
        tracker_note(tracker,
                     (struct flow_event){.kind = FLOW_OFF,
                                         .from = walker->block ? walker->block->address : 0});
        walker->block = NULL;
        tracker->is_on = tracker->is_entering = false;
    }
    end_run(tracker);
}

void tracker_lose(struct tracker *tracker, enum gap_cause cause)
{
    struct walker *walker = &tracker->walker;
    settle(tracker);
    /* One overflow is told twice: when it happens, and when trace comes back on. */
    if (cause != GAP_OVERFLOW || walker->gap != walker->overflow_gap)
        walker_lose(walker, cause);
    tracker->is_on = false;
}

void tracker_context(struct tracker *tracker, int64_t context_id, int64_t vmid)
{
    const struct trace_unit *unit = tracker->unit;
    struct walker *walker = &tracker->walker;
    if (!has_threads(tracker))
        return;
    /* A kernel at EL2 writes the thread's ID to the register that is traced as the VMID. */
    int64_t id = unit->registers[TRCCONFIGR] & TRCCONFIGR_VMID ? vmid : context_id;
    if (!unit_is_v4(unit) && id >= 0)
        id >>= 8; /* 32-bit Arm keeps its address space's ID below */
    bool is_traced = unit->registers[TRCCONFIGR] & (TRCCONFIGR_VMID | TRCCONFIGR_CONTEXT_ID) ||
                     unit->registers[ETMCR] & ETMCR_CONTEXT_ID;
    /* No thread in user space has ID 0: the kernel does not keep IDs there. */
    bool is_named = is_traced && id >= 0 && id <= INT32_MAX &&
                    (id || !tracker->recording->coresight->is_user_only);
    tracker->has_id |= is_named;
    int32_t before = tracker->tid;
    uint32_t gap = tracker->is_announced && !tracker->is_on ? walker->gap : 0;
    if (gap || (is_named && (id != tracker->tid || tracker->is_in_doubt))) {
        if (tracker->is_announced)
            settle(tracker);
        end_run(tracker);
    }
    if (is_named)
        set_thread(tracker, (int32_t)id);
    else if (!tracker->is_announced)
        choose_by_time(tracker);
    /* The thread changed while trace was being lost, so the new one has lost some too. */
    if (tracker->tid != before && gap && (gap == walker->overflow_gap || gap == walker->lost_gap)) {
        begin_run(tracker);
        walker_lose(walker, gap == walker->lost_gap ? GAP_LOST : GAP_OVERFLOW);
    }
}

void tracker_timestamp(struct tracker *tracker, uint64_t stamp)
{
    const struct coresight *trace = tracker->recording->coresight;
    if (trace->time_source != TIME_FROM_STAMPS || !stamp)
        return;
    interpolator_stamp(&tracker->interpolator, tracker->walker.instructions + tracker->done,
                       trace_time(trace, stamp));
    tracker->stamp = GREATER(tracker->stamp, stamp);
    if (!trace->conversion.mult)
        return;
    /* Where the kernel is traced too, flow goes on through a switch. */
    if (tracker->is_chosen && tracker->is_announced && !trace->is_user_only &&
        tracker->slices.first != tracker->slices.end &&
        tracker->interpolator.time >= tracker->slices.end[-1].end) {
        settle(tracker);
        end_run(tracker);
    }
    if (tracker->interpolator.time < tracker->code_until)
        return;
    tracker->code_time = tracker->interpolator.time;
    choose_code(tracker);
}

void tracker_cycles(struct tracker *tracker, uint64_t cycles)
{
    const struct coresight *trace = tracker->recording->coresight;
    if (trace->time_source != TIME_FROM_CYCLES || !cycles)
        return;
    tracker->cycles += cycles;
    interpolator_stamp(&tracker->interpolator, tracker->walker.instructions + tracker->done,
                       tracker->interpolator.start + trace_time(trace, tracker->cycles));
}

void tracker_end(struct tracker *tracker)
{
    const struct piece *piece = tracker->piece;
    settle(tracker);
    if (piece->before_hole)
        tracker_lose(tracker, GAP_LOST);
    else if (!piece->overlap)
        tracker_restart(tracker);
    walker_emit(&tracker->walker, (struct flow_event){.kind = FLOW_END});
    if (piece->overlap && piece->next_time)
        interpolator_stamp(&tracker->interpolator, tracker->walker.instructions, piece->next_time);
    else
        interpolator_end(&tracker->interpolator, tracker->walker.instructions);
}
