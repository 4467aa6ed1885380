/* Makes the truth file (truth_format.h). */
#ifndef CAPTURE_EMULATE_TRUTH_WRITER_H
#define CAPTURE_EMULATE_TRUTH_WRITER_H

#include "base/files/output.h"
#include "capture/emulate/files.h"
#include "capture/emulate/journal.h"
#include "capture/emulate/variants.h"

/* Its interrupts are those of the first output. */
void truth_write(const struct journal *journal, struct run_files *files,
                 const struct variants *variants, struct output *output);

#endif
