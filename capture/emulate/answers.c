#include "capture/emulate/answers.h"

#include "capture/emulate/truth_writer.h"

#include <stdio.h>
#include <unistd.h>

static struct go_probes probes_of(struct run_files *files, const char *path)
{
    static struct journal_header header;
    char link[4096];
    ssize_t size = readlink(path, link, sizeof link);
    snprintf(header.question, sizeof header.question, "%.*s", (int)(size > 0 ? size : 0), link);
    header.question_state = QUESTION_ASKED;
    truth_answer_plugin(&(struct journal){.header = &header}, files);
    return header.answer;
}

static struct answer answer_to(const struct question *question, struct run_files *files,
                               struct warnings *warnings)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", question->tid, question->descriptor);
    if (question->kind == QUESTION_MARK)
        return (struct answer){.marked = run_files_mark(files, path, warnings)};
    struct answer answer = {.file = run_files_keep(files, path), .marked = -1};
    if (question->kind == QUESTION_PROBES && answer.file)
        answer.probes = probes_of(files, path);
    return answer;
}

void answers_give(struct journal_header *header, struct run_files *files, struct warnings *warnings)
{
    for (size_t i = 0; i < JOURNAL_QUESTIONS && i <= header->question_count; i++) {
        struct question *question = &header->questions[i];
        uint32_t number = question->asked;
        if (number == question->answered)
            continue;
        question->answer = answer_to(question, files, warnings);
        question->answered = number;
    }
}
