/* Everything that a command says to a person. Any bytes in it stay harmless. */
#ifndef CLI_MESSAGE_H
#define CLI_MESSAGE_H

#include "base/buffer.h"
#include "base/warnings.h"

/* Prints the error and its hint. Returns EXIT_FAILED. */
int message_error(const struct error *error);
/* Prints the warnings, and empties the list. */
void message_warnings(struct warnings *warnings);
/* One line on standard error. */
void message_note(const char *format, ...) PRINTF_LIKE(1);
/* Writes a result, as it is, to standard output and frees it. Returns the exit code. */
int message_result(struct buffer *result);

#endif
