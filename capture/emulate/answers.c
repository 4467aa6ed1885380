#include "capture/emulate/answers.h"

#include "capture/emulate/go_probes.h"

#include <stdio.h>

static struct answer answer_to(const struct question *question, struct run_files *files,
                               struct warnings *warnings)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", question->tid, question->descriptor);
    if (question->kind == QUESTION_MARK)
        return (struct answer){.marked = run_files_mark(files, path, warnings)};
    struct answer answer = {.file = run_files_keep(files, path), .marked = -1};
    if (question->kind == QUESTION_PROBES && answer.file)
        answer.probes = go_probes_find(run_files_at(files, answer.file)->image);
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
