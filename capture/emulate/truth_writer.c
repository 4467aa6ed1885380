#include "capture/emulate/truth_writer.h"

#include "base/memory.h"
#include "capture/emulate/go_probes.h"
#include "capture/emulate/interrupts.h"
#include "capture/emulate/replay.h"
#include "capture/emulate/truth_format.h"
#include "image/go/go_image.h"

struct truth_writer {
    const struct journal *journal;
    struct run_files *files;
    bool with_branches;
    struct output *output;
    struct buffer bytes;
    struct map programs; /* the number of a process's first log -> its image */
    struct map links;    /* a goroutine and where a signal last found it -> its link then */
    VECTOR(uint64_t) stack;
    VECTOR(struct interrupts) interrupts; /* by the number of the log */
};

static void write_record(struct truth_writer *writer, const struct step *step, enum truth_kind kind,
                         uint64_t from, uint64_t to)
{
    const struct note_start *start = step->thread->start;
    uint32_t depth = kind == TRUTH_RESUME ? (uint32_t)writer->stack.count : 0;
    struct truth_record record = {kind, depth, start->pid, start->tid, step->time, from, to};
    buffer_append(&writer->bytes, &record, sizeof record);
    buffer_append(&writer->bytes, writer->stack.items, depth * sizeof *writer->stack.items);
    output_drain_if_full(writer->output, &writer->bytes);
}

/* Frame pointers skip the caller of a function that has no frame. A goroutine stops in one when it
 * is new, when it needs more stack, and when a signal makes it call the runtime. */
static bool has_no_frame(const struct go_image *go, uint64_t address)
{
    uint64_t size;
    return go_image_frame_size_at(go, address, &size) && size == 0;
}

static void write_resume(struct truth_writer *writer, const struct step *step)
{
    const struct note_resume *resume = (const void *)step->note;
    const struct image *image = map_get_pointer(&writer->programs, step->thread->process, 0);
    if (!image || !image_go(image))
        return;
    uint64_t bias = resume->code_start - go_probes_base(image);
    writer->stack.count = 0;
    for (uint32_t i = 0; i < resume->depth; i++) {
        uint64_t address = resume->stack[i];
        uint64_t link = i ? map_get(&writer->links, resume->goroutine, address) : resume->link;
        vector_push(&writer->stack, address);
        if (link && has_no_frame(image_go(image), address - bias))
            vector_push(&writer->stack, link);
    }
    write_record(writer, step, TRUTH_RESUME, bias, resume->goroutine);
}

/* A program's first image is its own, and a forked child runs its parent's. */
static void follow_program(struct truth_writer *writer, const struct step *step)
{
    const struct journal_thread *thread = step->thread;
    const void *program = map_get_pointer(&writer->programs, thread->process, 0);
    if (program)
        return;
    if (step->note->kind == NOTE_IMAGE) {
        const struct run_file *file = run_files_of(writer->files, (const void *)step->note);
        program = file ? file->image : NULL;
    } else if (thread->start->parent < writer->journal->threads.count) {
        program = map_get_pointer(&writer->programs,
                                  writer->journal->threads.items[thread->start->parent].process, 0);
    }
    map_set_pointer(&writer->programs, thread->process, 0, program);
}

static void write_note(struct truth_writer *writer, const struct step *step)
{
    const struct note_goroutines *pair = (const void *)step->note;
    const struct note_interrupted *interrupted = (const void *)step->note;
    uint32_t kind = step->note->kind;
    if (kind == NOTE_START || kind == NOTE_IMAGE)
        follow_program(writer, step);
    else if (kind == NOTE_RESUME)
        write_resume(writer, step);
    else if (kind == NOTE_INTERRUPTED)
        map_set(&writer->links, interrupted->goroutine, interrupted->address, interrupted->link);
    else if (kind == NOTE_WAKE || kind == NOTE_CREATE)
        write_record(writer, step, kind == NOTE_WAKE ? TRUTH_WAKE : TRUTH_CREATE, pair->actor,
                     pair->target);
}

static void write_branch(struct truth_writer *writer, const struct step *step)
{
    static const enum truth_kind kinds[] = {
        [END_CONDITIONAL] = TRUTH_TAKEN,  [END_JUMP] = TRUTH_JUMP,
        [END_CALL] = TRUTH_CALL,          [END_INDIRECT_JUMP] = TRUTH_JUMP,
        [END_INDIRECT_CALL] = TRUTH_CALL, [END_RETURN] = TRUTH_RETURN,
    };
    const struct block *block = step->block;
    struct interrupt interrupt = interrupts_in_block(
        &writer->interrupts.items[step->thread - writer->journal->threads.items], block);
    if (interrupt.address)
        write_record(writer, step, TRUTH_INTERRUPT, interrupt.address, interrupt.address);
    enum truth_kind kind = kinds[block->kind];
    if (kind == TRUTH_TAKEN && step->address == block->end)
        kind = TRUTH_NOT_TAKEN;
    if (kind)
        write_record(writer, step, kind, block->last, step->address);
}

static void visit(void *context, const struct step *step)
{
    struct truth_writer *writer = context;
    if (step->kind == STEP_NOTE)
        write_note(writer, step);
    else if (writer->with_branches && step->kind == STEP_BRANCH)
        write_branch(writer, step);
    else if (writer->with_branches && step->kind == STEP_SYSCALL)
        write_record(writer, step, TRUTH_SYSCALL, step->block->last, step->block->end);
    else if (writer->with_branches && (step->kind == STEP_INTERRUPT || step->kind == STEP_FAULT))
        write_record(writer, step, TRUTH_INTERRUPT, step->address, step->address);
}

void truth_write(const struct journal *journal, struct run_files *files,
                 const struct variants *variants, struct output *output)
{
    struct truth_writer writer = {.journal = journal,
                                  .files = files,
                                  .with_branches = variants->truth_has_branches,
                                  .output = output};
    for (size_t i = 0; i < journal->threads.count; i++)
        vector_push(&writer.interrupts,
                    interrupts_of_thread(i, variants->outputs.items->interrupts));
    buffer_text(&writer.bytes, TRUTH_MAGIC);
    replay(journal, &(struct replay_options){.cpus = 1, .visit = visit, .context = &writer});
    output_drain(output, &writer.bytes);
    buffer_free(&writer.bytes);
    map_free(&writer.programs);
    map_free(&writer.links);
    vector_free(&writer.stack);
    vector_free(&writer.interrupts);
}
