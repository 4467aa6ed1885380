#include "capture/emulate/plugin/ask.h"

#include "capture/emulate/plugin/log.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static bool recorder_listens(void)
{
    return !journal->is_closed && (kill(journal->recorder, 0) == 0 || errno == EPERM);
}

struct answer ask_recorder(enum question_kind kind, int descriptor)
{
    enum {
        PAUSE_MICROSECONDS = 200
    };
    const struct answer none = {.marked = -1};
    if (descriptor < 0)
        return none;
    uint32_t number = ++journal->question_count;
    struct question *question = &journal->questions[number % JOURNAL_QUESTIONS];
    question->kind = kind;
    question->tid = gettid();
    question->descriptor = descriptor;
    question->asked = number;
    while (question->answered != number && question->asked == number && recorder_listens())
        usleep(PAUSE_MICROSECONDS);
    bool is_answered = question->answered == number;
    struct answer answer = question->answer;
    return is_answered && question->asked == number ? answer : none;
}
