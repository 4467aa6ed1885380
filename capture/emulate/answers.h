/* Answers the plugin's questions (journal_format.h) during the run. */
#ifndef CAPTURE_EMULATE_ANSWERS_H
#define CAPTURE_EMULATE_ANSWERS_H

#include "capture/emulate/files.h"

/* Answers each that is waiting. */
void answers_give(struct journal_header *header, struct run_files *files,
                  struct warnings *warnings);

#endif
