/* Asks the recorder about a file (struct question). */
#ifndef CAPTURE_EMULATE_PLUGIN_ASK_H
#define CAPTURE_EMULATE_PLUGIN_ASK_H

#include "capture/emulate/journal_format.h"

/* Waits for the answer, which is empty if `descriptor` is -1 or the recorder has gone. */
struct answer ask_recorder(enum question_kind kind, int descriptor);

#endif
