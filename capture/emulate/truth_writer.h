/* Makes the truth file (truth_format.h). */
#ifndef CAPTURE_EMULATE_TRUTH_WRITER_H
#define CAPTURE_EMULATE_TRUTH_WRITER_H

#include "base/output.h"
#include "capture/emulate/files.h"
#include "capture/emulate/journal.h"

void truth_write(const struct journal *journal, struct run_files *files, bool with_branches,
                 struct output *output);

#endif
