/* The plugin logs the run to a journal. Then each output is encoded from that. */
#include "capture/emulate/emulate.h"

#include "base/files/file.h"
#include "base/text.h"
#include "capture/emulate/answers.h"
#include "capture/emulate/encode.h"
#include "capture/emulate/qemu.h"
#include "capture/emulate/truth_writer.h"

struct emulation {
    struct variants variants;
    struct qemu qemu;
    struct journal *journal;
    struct run_files files;
    VECTOR(struct perf_writer *) writers; /* one for each output */
    struct output *truth;
    struct warnings *warnings;
};

static bool spares_command(const struct emulation *emulation, const char *path, struct error *error)
{
    if (!file_is_same(path, emulation->qemu.command_file))
        return true;
    error_set(error, "cannot write %s: it is the command", path);
    return error_hint(error, "give the output another name");
}

static bool open_outputs(struct emulation *emulation, struct error *error)
{
    VECTOR_EACH (variant, &emulation->variants.outputs) {
        if (!spares_command(emulation, variant->path, error))
            return false;
        struct perf_writer *writer = perf_writer_open(variant->path, error);
        if (!writer)
            return false;
        vector_push(&emulation->writers, writer);
    }
    const char *truth = emulation->variants.truth;
    return !truth || (spares_command(emulation, truth, error) &&
                      (emulation->truth = output_open(truth, 0600, error)));
}

static void answer_plugin(void *context)
{
    struct emulation *emulation = context;
    answers_give(emulation->journal->header, &emulation->files, emulation->warnings);
}

static bool check_log(const struct emulation *emulation, struct warnings *warnings,
                      struct error *error)
{
    const struct journal *journal = emulation->journal;
    uint32_t troubles = journal->header->troubles;
    if (troubles & TROUBLE_NO_REGISTERS) {
        error_format(error, "cannot record with %s: its registers are not where we look for them",
                     emulation->qemu.path);
        return error_hint(error, "emulation needs an x86-64 or arm64 host; try another QEMU");
    }
    if (journal->threads.count < 2 || !journal->threads.items[1].start) {
        error_format(error, "%s did not start %s", emulation->qemu.path,
                     emulation->qemu.target.program);
        return error_hint(error, "for a dynamic program of another machine, set QEMU_LD_PREFIX to "
                                 "the root of its libraries");
    }
    if (troubles & TROUBLE_FULL)
        warnings_add(warnings, "set TMPDIR to a folder with more free space",
                     "the recording ends early: the log of the run filled %s",
                     file_scratch_folder());
    if (troubles & TROUBLE_EXEC_NOT_FOLLOWED)
        warnings_add(warnings, "record that program by itself",
                     "the command ran a program that could not be followed, and is not traced");
    if (troubles & TROUBLE_NOT_MARKED)
        warnings_add(warnings, "record a copy made with 'backtrail mark'",
                     "a Go program is recorded unmarked, so its goroutine ids are inferred: QEMU "
                     "could not be given its marked code");
    return true;
}

static bool run_command(struct emulation *emulation, const struct emulate_options *options,
                        struct emulate_result *result, struct error *error)
{
    emulation->journal = journal_create(emulation->qemu.machine, error);
    if (!emulation->journal)
        return false;
    emulation->journal->header->wants_go_truth = emulation->truth != NULL;
    emulation->journal->header->wants_marking = options->marks;
    emulation->files.keeps_code = options->keeps_code;
    emulation->files.store = code_store_new(options->keeps_code ? KEEP_ALL_CODE : KEEP_NO_CODE);
    struct qemu_run run = {.arguments = options->command,
                           .duration = options->duration,
                           .poll = answer_plugin,
                           .context = emulation};
    if (!qemu_run(&emulation->qemu, emulation->journal, &run, error))
        return false;
    result->wait_status = run.wait_status;
    journal_close(emulation->journal);
    return true;
}

static bool write_outputs(struct emulation *emulation, struct emulate_result *result,
                          struct warnings *warnings, struct error *error)
{
    for (size_t i = 0; i < emulation->writers.count; i++) {
        struct perf_writer *writer = emulation->writers.items[i];
        emulation->writers.items[i] = NULL;
        uint32_t troubles = emulation->journal->header->troubles;
        if (troubles & TROUBLE_FULL)
            perf_writer_ended_early(writer, "the emulator's log of the run filled its disk");
        if (troubles & TROUBLE_EXEC_NOT_FOLLOWED)
            perf_writer_caveat(writer, "the command ran a program that is not traced");
        struct encode_result encoded = encode_run(
            emulation->journal, &emulation->variants.outputs.items[i], &emulation->files, writer);
        if (emulation->files.keeps_code)
            jit_keeper_write(&emulation->files.jit, writer, 0, warnings);
        if (!perf_writer_finish(writer, error))
            return false;
        if (i == 0)
            result->trace_bytes = encoded.trace_bytes;
        if (encoded.unexplained)
            warnings_add(warnings, NULL,
                         "flow moved with no branch or signal %s times; each is traced as an "
                         "interrupt",
                         text_count(encoded.unexplained).text);
    }
    code_store_settle(emulation->files.store, warnings);
    struct output *truth = emulation->truth;
    if (!truth)
        return true;
    emulation->truth = NULL;
    truth_write(emulation->journal, &emulation->files, &emulation->variants, truth);
    return output_commit(truth, error);
}

bool emulate_record(const struct emulate_options *options, struct emulate_result *result,
                    struct warnings *warnings, struct error *error)
{
    struct emulation emulation = {.warnings = warnings};
    *result = (struct emulate_result){0};
    bool recorded =
        variants_parse(&emulation.variants, options->variants, options->output, error) &&
        qemu_find(&emulation.qemu, options->command[0], options->qemu, error) &&
        open_outputs(&emulation, error) && run_command(&emulation, options, result, error) &&
        check_log(&emulation, warnings, error) &&
        write_outputs(&emulation, result, warnings, error);
    VECTOR_EACH (writer, &emulation.writers)
        perf_writer_discard(*writer);
    vector_free(&emulation.writers);
    output_discard(emulation.truth);
    run_files_free(&emulation.files);
    journal_free(emulation.journal);
    qemu_free(&emulation.qemu);
    variants_free(&emulation.variants);
    return recorded;
}
