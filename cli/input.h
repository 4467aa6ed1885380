/* The options that say where a recording and its code are. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "cli/options.h"
#include "decode/recording.h"

/* Its target is a struct input_options. */
extern const struct option input_option_table[];

/* Opens the recording that `operand` or -i names, or perf.data. `operand` may be NULL. Prints
 * warnings; on failure, prints why and returns NULL. */
struct recording *input_open(struct input_options *options, const char *operand);
/* Refuses to write over any file that has been read so far. Code is read when it is first needed,
 * so check again before putting the output in place. */
bool input_check_output(const struct input_options *options, const char *output,
                        struct error *error);
void input_options_free(struct input_options *options);

#endif
